package claim

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

func TestDecide(t *testing.T) {
	const s, ever = time.Second, signal.Forever
	tests := []struct {
		name string
		situation
		want  move
		holds time.Duration
	}{
		{"a live incumbent is waited for", situation{standing: Foreign, age: 2 * s, complete: true}, moveWait, 13 * s},
		{"whole, after a silent incumbent", situation{standing: Foreign, age: 15 * s, complete: true}, moveKeep, ever},
		{"whole, after one that let go", situation{standing: Vacated, complete: true}, moveKeep, ever},
		{"a return does not withdraw an offer", situation{standing: Offered, complete: true, starting: true}, moveWait, 6 * s},
		{"whole under an open Lease, but not yet at work", situation{standing: Open, complete: true, starting: true}, moveUse, ever},
		{"caches may fill for longer than the grace", situation{standing: Kept, complete: true, starting: true, lostFor: 30 * s}, moveKeep, 40 * s},
		{"but not for ever", situation{standing: Kept, complete: true, starting: true, lostFor: 70 * s}, moveClose, ever},
		{"a loss soon after an offer", situation{standing: Kept, lostFor: 10 * s, justOffered: true}, moveOpen, ever},
		{"a further loss soon after an offer", situation{standing: Open, lostFor: 10 * s, justOffered: true}, moveUse, ever},
		{"whole at last under an open Lease", situation{standing: Open, complete: true}, moveKeep, ever},
		{"partial, where nobody has been", situation{standing: Unused}, moveOpen, ever},
		{"partial, where one may stand by", situation{standing: Unused, contested: true, age: s}, moveWait, 5 * s},
		{"partial, and the silent incumbent may restart", situation{standing: Foreign, age: 15 * s}, moveWait, 21 * s},
		{"partial, and it has not", situation{standing: Foreign, age: 36 * s}, moveOpen, ever},
		{"partial, after one that let go", situation{standing: Vacated, age: s}, moveWait, 20 * s},
		{"partial from the start", situation{standing: Open, age: time.Hour}, moveUse, ever},
		{"a loss within the grace", situation{standing: Kept, lostFor: 4 * s}, moveKeep, 6 * s},
		{"a loss past the grace", situation{standing: Kept, lostFor: 10 * s}, moveClose, ever},
		{"a further loss under an open Lease", situation{standing: Open, lostFor: 10 * s}, moveClose, ever},
		{"some member is still at work", situation{standing: Closing, age: 14 * s}, moveWait, s},
		{"all have stopped", situation{standing: Closing, stopped: true}, moveOffer, ever},
		{"all are past their deadlines", situation{standing: Closing, age: 15 * s}, moveOffer, ever},
		{"an offer outlasts a standby's longest pause", situation{standing: Offered, age: 5 * s}, moveWait, s},
		{"an offer that nobody took", situation{standing: Offered, age: 6 * s}, moveOpen, ever},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.timing, tt.duration = IncumbentTiming, IncumbentTiming.Duration
			if got, holds := tt.decide(); got != tt.want || holds != tt.holds {
				t.Errorf("got %s for %v, want %s for %v", got, holds, tt.want, tt.holds)
			}
		})
	}
}

func TestLoss(t *testing.T) {
	steps := []struct {
		name             string
		standing         Standing
		version, missing string
		// seconds is how long the loss has lasted, or -1 if there is none. The steps are a second apart.
		seconds int
	}{
		{"what an open Lease began without is not lost", Open, "1", "a b", -1},
		{"one of those arrives", Open, "1", "a", -1},
		{"and goes", Open, "1", "a b", 0},
		{"and stays away", Open, "1", "a b", 1},
		{"another is lost in its place", Open, "1", "a c", 2},
		{"and is back", Open, "1", "a", -1},
		{"a new tenure begins afresh", Open, "2", "a b c", -1},
		{"under a kept Lease any lack is a loss", Kept, "3", "a", 0},
		{"renewals do not restart the clock", Kept, "4", "a", 1},
		{"nothing is lost under an offer", Offered, "5", "a", -1},
		{"the next kept Lease has a grace of its own", Kept, "6", "a", 0},
	}
	var l loss
	for i, step := range steps {
		lostFor := l.observe(step.standing, step.version, strings.Fields(step.missing), time.Unix(int64(1000+i), 0))
		seconds := int(lostFor / time.Second)
		if lostFor == 0 {
			seconds = -1
		}
		if seconds != step.seconds {
			t.Errorf("%s: lost for %d s, want %d", step.name, seconds, step.seconds)
		}
	}
}

func TestStandingOf(t *testing.T) {
	const prefix = "flyball_kube-system_"
	ours := func(standing Standing) *coordinationv1.Lease {
		lease := heldBy(&coordinationv1.Lease{}, prefix+"a", time.Minute)
		lease.Spec.RenewTime.Time = time.Unix(1000, 0)
		writeNote(lease, note{Standing: standing})
		return lease
	}
	tests := []struct {
		name  string
		lease *coordinationv1.Lease
		want  Standing
	}{
		{"absent", nil, Unused},
		{"kept", ours(Kept), Kept},
		{"open", ours(Open), Open},
		{"closing", ours(Closing), Closing},
		{"offered", freed(ours(Offered)), Offered},
		{"freed by the last to leave", freed(ours(Open)), Unused},
		{"taken by a program that leaves the note", heldBy(ours(Open), "other", time.Minute), Foreign},
		{"offered, taken and freed again", heldBy(heldBy(ours(Offered), "other", time.Minute), "", time.Second), Vacated},
		{"renewed by a release that knows no notes", heldBy(ours(Open), prefix+"b", time.Minute), Kept},
		{"a flyball with other claims", heldBy(ours(Kept), "flyball_kro-system_a", time.Minute), Foreign},
	}
	for _, tt := range tests {
		if got := standingOf(tt.lease, prefix); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}
