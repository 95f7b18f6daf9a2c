package claim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// model is a slice whose processes take their turns in a random order.
type model struct {
	*testing.T
	seed       uint64
	random     *rand.Rand
	singletons []string
	// controllers has the one that is divided, and the singletons.
	controllers []string
	records     map[string]Record
	claims      map[string]string
	running     map[string]map[string][]Range // by controller and identity
	joins       int
	// stopped counts the instances that were stopped, by whether they were singletons.
	stopped map[bool]int
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), records: map[string]Record{}, claims: map[string]string{},
		running: map[string]map[string][]Range{}, stopped: map[bool]int{},
	}
	for i := range 1 + m.random.IntN(9) {
		m.singletons = append(m.singletons, fmt.Sprint("singleton-", i))
	}
	m.controllers = append([]string{"divided"}, m.singletons...)
	for _, c := range m.controllers {
		m.running[c] = map[string][]Range{}
	}
	return m
}

func (m *model) snapshot() snapshot {
	var leases []*coordinationv1.Lease
	for identity, r := range m.records {
		leases = append(leases, processLease(identity, identity, r))
	}
	for controller, holders := range m.claims {
		leases = append(leases, claimLease(controller, holders))
	}
	return readSnapshot(leases, nil)
}

func (m *model) identities() []string { return slices.Sorted(maps.Keys(m.records)) }

// join adds a process whose caches fill one by one, while everyone takes turns.
func (m *model) join(shards int) string {
	m.joins++
	identity := fmt.Sprint("p", m.seed, "-", m.joins)
	r := Record{Shards: shards, Started: time.Unix(int64(m.joins), 0), Waiting: slices.Clone(m.controllers), Singletons: m.singletons}
	m.random.Shuffle(len(r.Waiting), func(i, j int) { r.Waiting[i], r.Waiting[j] = r.Waiting[j], r.Waiting[i] })
	for len(r.Waiting) > 0 {
		r.Ready, r.Waiting = append(r.Ready, r.Waiting[0]), r.Waiting[1:]
		m.records[identity] = r
		m.play(m.random.IntN(8))
	}
	return identity
}

func (m *model) leave() {
	identity := m.identities()[m.random.IntN(len(m.records))]
	delete(m.records, identity)
	for _, running := range m.running {
		delete(running, identity)
	}
}

// play takes at most so many turns that change something, and reports whether none is left.
func (m *model) play(turns int) (settled bool) {
	for range turns {
		s, identities, moved := m.snapshot(), m.identities(), false
		for _, i := range m.random.Perm(len(identities) * len(m.controllers)) {
			if moved = m.take(s, m.controllers[i/len(identities)], identities[i%len(identities)]); moved {
				break
			}
		}
		if !moved {
			return true
		}
	}
	return false
}

func (m *model) take(s snapshot, controller, identity string) (moved bool) {
	running := m.running[controller]
	t := s.plan(position{controller: controller, self: identity, able: s.members[identity].readyFor(controller), running: running[identity]})
	running[identity] = slices.DeleteFunc(running[identity], func(r Range) bool { return slices.Contains(t.stop, r) })
	m.stopped[controller != "divided"] += len(t.stop)
	// One swap in four loses a race, after the instances have stopped.
	if t.claim == nil || m.random.IntN(4) == 0 {
		return t.claim != nil || len(t.stop) > 0
	}
	m.claims[controller] = strings.Join(t.claim, ",")
	for _, r := range t.start {
		for other, ranges := range running {
			if slices.ContainsFunc(ranges, func(held Range) bool { return held.Of != r.Of || held.Index == r.Index }) {
				m.Fatalf("seed %d: %s starts %v of %s while %s runs %v", m.seed, identity, r, controller, other, ranges)
			}
		}
		running[identity] = append(running[identity], r)
	}
	return true
}

// held returns how many instances of the controllers each process runs.
func (m *model) held(controllers ...string) (counts []int, total int) {
	for _, identity := range m.identities() {
		n := 0
		for _, c := range controllers {
			n += len(m.running[c][identity])
		}
		counts, total = append(counts, n), total+n
	}
	return counts, total
}

// settle plays to the end, by when everything must run, and with shards be spread evenly.
func (m *model) settle(shards int) {
	if !m.play(1000) {
		m.Fatalf("seed %d: the claims keep moving: %v", m.seed, m.claims)
	}
	check := func(want int, controllers ...string) {
		if counts, total := m.held(controllers...); total != want || shards > 1 && slices.Max(counts)-slices.Min(counts) > 1 {
			m.Fatalf("seed %d: the processes run %v, which should be %d spread evenly: %v", m.seed, counts, want, m.claims)
		}
	}
	check(shards, "divided")
	check(len(m.singletons), m.singletons...)
}

func TestOnlyWhatMustMoveDoes(t *testing.T) {
	for seed := range uint64(30) {
		m := newModel(t, seed)
		shards := 2 + m.random.IntN(MaxShards-1)>>m.random.IntN(4)
		for range 8 {
			clear(m.stopped)
			newcomer := ""
			if len(m.records) < 2 || m.random.IntN(3) > 0 {
				newcomer = m.join(shards)
			} else {
				m.leave()
			}
			m.settle(shards)
			gained := map[bool]int{false: len(m.running["divided"][newcomer])}
			for _, c := range m.singletons {
				gained[true] += len(m.running[c][newcomer])
			}
			if len(m.records) > 1 && (m.stopped[false] != gained[false] || m.stopped[true] != gained[true]) {
				t.Fatalf("seed %d: %d ranges and %d singletons stopped, so that the newcomer %q could have %d and %d",
					seed, m.stopped[false], m.stopped[true], newcomer, gained[false], gained[true])
			}
		}
	}
}

func TestAnyChurnEndsWithEverythingRunOnce(t *testing.T) {
	for seed := range uint64(30) {
		m := newModel(t, seed)
		for range 5 {
			for range m.random.IntN(3) {
				if m.join(1 + m.random.IntN(6)); len(m.records) > 4 {
					m.leave()
				}
			}
			for len(m.records) > 1 && m.random.IntN(2) == 0 {
				m.leave()
				m.play(m.random.IntN(4))
			}
			shards := 1 + m.random.IntN(6)
			m.join(shards)
			m.settle(shards)
		}
	}
}
