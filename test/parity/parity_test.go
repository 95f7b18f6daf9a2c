//go:build parity

package parity

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/testbed"
)

// TestParity plays the scenarios under both programs. Then each program takes over what the other left, and must leave it as it is.
func TestParity(t *testing.T) {
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			p.scenarios(t)
			if *self {
				p.candidate = p.reference
			}
			reference, candidate := newServed(t, p.reference), newServed(t, p.candidate)
			unchanged := snapshots(p.playAll(t, math.MaxInt, reference.cluster, candidate.cluster)...)
			reference.stop(t)
			candidate.stop(t)
			reference.start(t, p.candidate)
			candidate.start(t, p.reference)
			time.Sleep(firstPass)
			t.Run("swap", unchanged)
		})
	}
}

// firstPass is how long a program that has begun work is watched for writes that it should not make.
const firstPass = 15 * time.Second

// stop ends the processes and removes their Leases, so that the next ones need not wait.
func (s *served) stop(t *testing.T) {
	for _, p := range s.processes {
		p.Stop()
	}
	leases := s.bed.Client.CoordinationV1()
	all, err := leases.Leases("").List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.namespace!=kube-node-lease"})
	testbed.Must(t, err)
	for _, lease := range all.Items {
		if !strings.HasPrefix(lease.Name, "apiserver-") {
			testbed.Must(t, leases.Leases(lease.Namespace).Delete(t.Context(), lease.Name, metav1.DeleteOptions{}))
		}
	}
}

// snapshots returns a check that the plays' objects are still the same ones, and as they are now.
func snapshots(plays ...*play) (unchanged func(*testing.T)) {
	var sides []side
	var before []state
	for _, p := range plays {
		for _, s := range p.sides {
			sides, before = append(sides, s), append(before, identified(s))
		}
	}
	return func(t *testing.T) {
		t.Helper()
		for i, s := range sides {
			if changes := diff(before[i], identified(s)); len(changes) > 0 {
				t.Errorf("%s has changed under %s (- before, + after):\n%s", s.namespace, s.name, strings.Join(changes, "\n"))
			}
		}
	}
}

// identified returns a side's state with its UIDs, and without its Events.
func identified(s side) state {
	forms := slices.DeleteFunc(s.forms(s.namespace, ""), func(f form) bool { return f.kind == "Event" })
	for _, f := range forms {
		if f.object != nil {
			f.fields["metadata.uid"] = string(f.object.GetUID())
		}
	}
	return newState(forms, s.rules)
}
