package placement

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

func TestBeside(t *testing.T) {
	selection := Selection{Targets: []Target{{Cluster: Cluster{Name: "a"}}, {Cluster: Cluster{Name: "b"}}, {Cluster: Cluster{Name: "c"}, Closed: true}}}
	for _, tt := range []struct {
		name      string
		workloads map[string]int
		all       bool
		want      string
	}{
		{"the member with the most", map[string]int{"a": 1, "b": 2}, false, "b"},
		{"every member with any", map[string]int{"a": 1, "b": 2}, true, "ab"},
		{"anywhere, before the first workload", nil, true, "abc"},
		{"anywhere, if only a closed member has any", map[string]int{"c": 3}, false, "abc"},
	} {
		got := ""
		for _, target := range selection.Beside(tt.workloads, tt.all).Targets {
			got += target.Name
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestARunGetsTheOverridesOfItsTemplate(t *testing.T) {
	const job = `{"spec":{"parallelism":1}}`
	for path, want := range map[string]string{
		"/spec/jobTemplate/spec/parallelism": `{"spec":{"parallelism":7}}`,
		"/spec/startingDeadlineSeconds":      job,
		"/spec/jobTemplate":                  "name something within",
	} {
		var policy v1alpha1.PlacementPolicy
		if err := json.Unmarshal([]byte(`{"spec":{"overrides":[{"patch":[{"op":"replace","path":"`+path+`","value":7}]}]}}`), &policy); err != nil {
			t.Fatal(err)
		}
		rules, err := Parse("CronJob", nil, &policy)
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		if rules, err = rules.ForRun(); err == nil {
			got, err = rules.Override(Cluster{Name: "a"}, []byte(job))
		}
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
