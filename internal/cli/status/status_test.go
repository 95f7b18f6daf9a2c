package status

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
)

func TestController(t *testing.T) {
	job := []string{"job"}
	ready := func(identity string) Process { return Process{Identity: identity, record: claim.Record{Ready: job}} }
	waiting := Process{Identity: "w", record: claim.Record{Waiting: job}}
	dormant := Process{Identity: "d", record: claim.Record{Waiting: job, Dormant: job}}
	troubled := Process{Identity: "t", record: claim.Record{Ready: job, Problems: map[string][]health.Problem{"job": {{Subject: "pods", Message: "forbidden"}}}}}
	problems := []Problem{{"t", "pods", "forbidden"}}
	tests := []struct {
		name    string
		claimed []string
		live    []Process
		want    Controller
	}{
		{"no process", nil, nil, Controller{State: NotRun}},
		{"its holder is gone", []string{"a"}, nil, Controller{State: NotRun}},
		{"holder and standby", []string{"a"}, []Process{ready("a"), ready("b")}, Controller{State: Active, Holders: []string{"a"}, Standbys: []string{"b"}}},
		{"a range is free", []string{"a", "gone", "a"}, []Process{ready("a")}, Controller{State: Partial, Holders: []string{"a", "", "a"}}},
		{"an identity on two Leases fills no other's range", []string{"a", "gone"}, []Process{ready("a"), ready("a")}, Controller{State: Partial, Holders: []string{"a", ""}}},
		{"a holder that is not ready holds nothing", []string{"w"}, []Process{waiting}, Controller{State: Waiting, Waiting: []string{"w"}}},
		{"dormant", nil, []Process{dormant}, Controller{State: Dormant, Waiting: []string{"d"}}},
		{"the holder's problem", []string{"t"}, []Process{troubled}, Controller{State: Degraded, Holders: []string{"t"}, Problems: problems}},
		{"a standby's problem", []string{"a"}, []Process{ready("a"), troubled}, Controller{State: Active, Holders: []string{"a"}, Standbys: []string{"t"}, Problems: problems}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.want.Name = "job"
			if diff := cmp.Diff(tt.want, controller("job", tt.claimed, tt.live)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
