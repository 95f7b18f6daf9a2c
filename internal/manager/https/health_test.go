package https

import (
	"testing"
	"time"
)

func TestOverrun(t *testing.T) {
	var o overrun
	start := time.Now()
	for _, step := range []struct {
		second              time.Duration
		overrunning, failed bool
	}{{0, true, false}, {20, true, false}, {21, true, true}, {22, false, false}, {50, true, false}} {
		if err := o.check(step.overrunning, start.Add(step.second*time.Second)); (err != nil) != step.failed {
			t.Errorf("at second %d: %v", step.second, err)
		}
	}
}
