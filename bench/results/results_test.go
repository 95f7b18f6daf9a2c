package results

import "testing"

func TestSpreads(t *testing.T) {
	runs := Runs{
		Flyball:  {{"time": 30}, {"time": 10}, {"time": 20}},
		Tuned:    {{"time": 40}, {"time": 60}, {"memory": 1}},
		Defaults: {{"time": 315.4}},
	}
	spread := func(contender string) Spread {
		s, _ := runs.Spread(contender, "time")
		return s
	}
	for want, got := range map[string]Spread{
		"20.0 (10.0–30.0)": spread(Flyball),
		"50.0 (40.0–60.0)": spread(Tuned),
		"315":              spread(Defaults),
		"0.40 (0.17–0.75)": spread(Flyball).Over(spread(Tuned)),
	} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	if _, ok := runs.Spread(Flyball, "memory"); ok {
		t.Error("a measure that no run has was summed up")
	}
}
