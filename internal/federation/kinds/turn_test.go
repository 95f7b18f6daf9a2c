package kinds

import (
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

func TestRollingBudget(t *testing.T) {
	for _, tc := range []struct {
		strategy                     string
		replicas, surge, unavailable int64
	}{
		{`{}`, 10, 3, 2},
		{`{rollingUpdate: {maxSurge: "25%", maxUnavailable: "25%"}}`, 3, 1, 0},
		{`{rollingUpdate: {maxSurge: 0, maxUnavailable: "10%"}}`, 4, 0, 1},
		{`{rollingUpdate: {maxSurge: "900%", maxUnavailable: 7}}`, 4, 4, 4},
		{`{type: Recreate}`, 4, 0, 4},
		{`{}`, 0, 0, 0},
	} {
		got := RollingBudget(parse(t, "{kind: Deployment, spec: {strategy: "+tc.strategy+"}}"), tc.replicas)
		if want := (placement.Turn{Surge: tc.surge, Unavailable: tc.unavailable}); got != want {
			t.Errorf("%s of %d: got %v, want %v", tc.strategy, tc.replicas, got, want)
		}
	}
}

func TestATurnIsNoChangeOfIntent(t *testing.T) {
	want := parse(t, "{kind: Deployment, metadata: {annotations: {flyball.io/digest: abc}}, spec: {replicas: 2}}")
	if _, given := TurnOf(want); given {
		t.Error("a copy with its original's strategy has a turn")
	}
	for _, turn := range []placement.Turn{{}, {Surge: 2, Unavailable: 1}} {
		have := Draft(want)
		SetTurn(have, turn)
		if got, given := TurnOf(have); !given || got != turn || !SameIntent(have, want, false) || Contains(have.Object, want.Object) {
			t.Errorf("with the turn %v: %v", turn, have.Object)
		}
	}
}

func TestTheHubKeepsTheDeadlineWhileAllWait(t *testing.T) {
	hub := parse(t, "{kind: Deployment, metadata: {generation: 2}, spec: {replicas: 2, progressDeadlineSeconds: 60}}")
	// Its verdict is on an earlier template.
	waiting := parse(t, `{kind: Deployment, status: {replicas: 2, conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}}`)
	start := time.Unix(1e9, 0)
	for _, step := range []struct {
		at, left time.Duration
		other    placement.Entry
		reason   string
	}{
		{0, 0, placement.Entry{Turn: placement.Turn{Surge: 1}}, "ReplicaSetUpdated"},
		{100 * time.Second, 61 * time.Second, placement.Entry{}, "ReplicaSetUpdated"},
		{160 * time.Second, time.Second, placement.Entry{}, "ReplicaSetUpdated"},
		{161 * time.Second, 0, placement.Entry{}, deadlineExceeded},
		{162 * time.Second, 0, placement.Entry{}, deadlineExceeded},
		{163 * time.Second, 0, placement.Entry{Turn: placement.Turn{Surge: 1}}, "ReplicaSetUpdated"},
	} {
		now := start.Add(step.at)
		status, err := For("deployments.apps").Merge(Members{
			Hub: hub, Current: true, Now: now, Copies: map[string]*Object{"a": waiting, "b": parse(t, "{kind: Deployment, status: {}}")},
			Record: placement.Record{Members: map[string]placement.Entry{"a": {Waits: true}, "b": step.other}},
		})
		if err != nil {
			t.Fatal(err)
		}
		hub.Object["status"] = status
		if reason, left := Condition(status, "Progressing")["reason"], UntilStalled(hub, status, now); reason != step.reason || left != step.left {
			t.Errorf("after %v: %v with %v left, want %s with %v", step.at, reason, left, step.reason, step.left)
		}
	}
}
