package claim

import (
	"slices"
	"testing"
	"time"
)

func TestAMemberIsPassedOverOnlyAfterAnUnbrokenWait(t *testing.T) {
	var idle idleMembers
	all, awaited := members{"x": {}}, []string{"x"}
	start := time.Now()
	for _, step := range []struct {
		second  int
		awaited []string
		passed  bool
	}{
		{0, awaited, false}, {4, nil, false}, {5, awaited, false}, {9, awaited, false},
		{10, awaited, true}, {69, nil, true}, {70, awaited, false},
		{75, awaited, true}, {194, nil, true}, {195, nil, false},
	} {
		now := start.Add(time.Duration(step.second) * time.Second)
		idle.observe(step.awaited, all, takeUpPatience, now)
		if got := slices.Contains(idle.passedOver(now), "x"); got != step.passed {
			t.Errorf("at %d s passed over is %v", step.second, got)
		}
	}
}
