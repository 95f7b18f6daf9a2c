package placement

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// simulatedMember runs one copy. Its status may go on showing pods that a scale-down has stopped.
type simulatedMember struct {
	Cluster
	hasCopy bool
	// pods are those that are really available.
	pods  int64
	shown Running
}

// simulation is a divided workload, planned as the controller plans it.
type simulation struct {
	members []*simulatedMember
	rules   Rules
	// unreadable means that the policy has been deleted.
	unreadable bool
	total      int64
	record     Record
	now        time.Time
	history    []string
}

func (s *simulation) available() (n int64) {
	for _, m := range s.members {
		n += m.pods
	}
	return n
}

// sync plans, and writes to each member that can be reached. Pods above a copy's replicas stop at once.
func (s *simulation) sync() {
	in := Situation{Old: s.record, Copies: sets.New[string](), Now: s.now, Grace: time.Minute}
	running := seen{}
	for _, m := range s.members {
		in.Clusters = append(in.Clusters, m.Cluster)
		if m.Ready {
			running[m.Name] = m.shown
		}
		if m.Ready && m.hasCopy {
			in.Copies.Insert(m.Name)
		}
	}
	rules, selection := s.rules, s.rules.Select(in)
	if s.unreadable {
		rules, selection = SelectRecorded(in)
	}
	s.record = rules.Divided(Workload{Namespace: "shop", Name: "web", Total: s.total, Selection: selection, Old: s.record, Running: running})
	s.history = append(s.history, fmt.Sprintf("%d of %+v: %v", s.total, running, s.record))
	for _, m := range s.members {
		e, recorded := s.record.Members[m.Name]
		switch {
		case !recorded || !m.Ready:
		case e.Leaving && (e.Stays == "" || !m.hasCopy):
			*m = simulatedMember{Cluster: m.Cluster}
			delete(s.record.Members, m.Name)
		default:
			replicas := e.Replicas + e.Surplus
			m.shown.Unobserved = m.shown.Unobserved || replicas != m.shown.Replicas
			m.hasCopy, m.shown.Replicas, m.pods = true, replicas, min(m.pods, replicas)
		}
	}
}

// report starts or loses pods, and brings the status up to date.
func (m *simulatedMember) report(change int64) {
	m.pods = min(max(0, m.pods+change), m.shown.Replicas)
	m.shown = Running{Replicas: m.shown.Replicas, Available: m.pods}
}

func (s *simulation) disturb(random *rand.Rand) {
	m := s.members[random.IntN(len(s.members))]
	switch random.IntN(16) {
	case 0, 1:
		s.rules = Rules{Rebalance: random.IntN(2) == 0, listed: []string{}, shares: map[string]Share{}}
		for _, m := range s.members {
			if random.IntN(3) > 0 {
				s.rules.listed = append(s.rules.listed, m.Name)
				s.rules.shares[m.Name] = Share{Weight: random.Int64N(4), Max: []int64{2, Unbounded, Unbounded}[random.IntN(3)]}
			}
		}
	case 2:
		m.Taints = []v1alpha1.Taint{{Key: "k", Effect: []v1alpha1.TaintEffect{v1alpha1.NoExecute, v1alpha1.NoSchedule}[random.IntN(2)]}}
	case 3, 4:
		m.Taints = nil
	case 5:
		m.Ready, m.Since = !m.Ready, s.now
	case 6:
		s.now = s.now.Add(time.Minute)
	case 7:
		s.total = random.Int64N(13)
	case 8:
		s.unreadable = random.IntN(3) == 0
	case 9:
		m.report(-1)
	default:
		m.report(random.Int64N(6))
	}
}

func TestAvailableReplicasNeverFallByAPlan(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 18))
		s := &simulation{total: 1 + random.Int64N(12), now: now}
		for _, c := range readyClusters("a", "b", "c", "d")[:2+random.IntN(3)] {
			s.members = append(s.members, &simulatedMember{Cluster: c})
		}
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d: %s\n%s", seed, fmt.Sprintf(format, args...), strings.Join(s.history[max(0, len(s.history)-5):], "\n"))
		}
		step := func() {
			before := s.available()
			s.sync()
			if after := s.available(); after < min(before, s.total) {
				fail("available replicas fall from %d to %d", before, after)
			}
		}
		for range 80 {
			s.disturb(random)
			step()
		}

		// Once one member is selected and all is well, everything ends up there.
		s.rules, s.unreadable = Rules{listed: []string{"a"}}, false
		for range 4 {
			for _, m := range s.members {
				m.Ready, m.Taints = true, nil
				m.report(Unbounded)
			}
			step()
		}
		if len(s.record.Members) != 1 || s.record.Members["a"] != (Entry{Replicas: s.total}) || s.available() != s.total {
			fail("the move does not end")
		}
	}
}
