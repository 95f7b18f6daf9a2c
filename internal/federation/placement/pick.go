package placement

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// PicksAnnotation holds the Picks of a Namespace, or of a cluster-scoped object.
const PicksAnnotation = "flyball.io/picked"

// Picks are the members that have ever been picked for a namespace. A policy with `pick: N` takes the first N that it
// selects. So all of the namespace agrees, a member that is new displaces none, and one that returns displaces its substitute.
type Picks struct {
	Order []string `json:"order"`
	// Lost are those that keep their place but do not count, having been unreachable past the grace period.
	Lost []string `json:"lost,omitempty"`
	// Policy is the holder's own, if that picks. It stands in if it is deleted, since no substitute could be picked or filled without it.
	Policy *KeptPolicy `json:"policy,omitempty"`
}

// KeptPolicy is a PlacementPolicy as it last was.
type KeptPolicy struct {
	Name string                       `json:"name"`
	Spec v1alpha1.PlacementPolicySpec `json:"spec"`
}

// ReadPicks returns no picks if the annotation is missing or cannot be read.
func ReadPicks(annotations map[string]string) Picks {
	var p Picks
	if json.Unmarshal([]byte(annotations[PicksAnnotation]), &p) != nil {
		return Picks{}
	}
	return p
}

// String returns the annotation's value, which is empty without picks.
func (p Picks) String() string {
	if len(p.Order) == 0 {
		return ""
	}
	text, _ := json.Marshal(p) // Plain fields cannot fail to encode.
	return string(text)
}

// take returns the first n of the candidates that are not lost, with the lost ones before them, and how many are missing.
func (p Picks) take(n int, candidates sets.Set[string]) (taken sets.Set[string], missing int) {
	taken = sets.New[string]()
	for _, name := range p.Order {
		if n == 0 || !candidates.Has(name) || taken.Has(name) {
			continue
		}
		taken.Insert(name)
		if !slices.Contains(p.Lost, name) {
			n--
		}
	}
	return taken, n
}

// Picking reports whether the rules, or their bound, take only some of the members that they select.
func (r Rules) Picking() bool { return r.pick > 0 || (r.bound != nil && r.bound.Picking()) }

// Picks returns the picks that the rules go by.
func (r Rules) Picks() Picks { return r.history }

// WithPicks returns the rules as they are under other picks.
func (r Rules) WithPicks(p Picks) Rules {
	r.history = p
	if r.bound != nil {
		r.bound = new(r.bound.WithPicks(p))
	}
	return r
}

// Following drops the members that have been unjoined, and notes which are lost. wait, unless zero, is the time until the
// next grace period ends. As in Select, that runs only while some member is ready.
func (p Picks) Following(clusters []Cluster, now time.Time, grace time.Duration) (next Picks, wait time.Duration) {
	next.Policy = p.Policy
	var readySince time.Time
	for _, c := range clusters {
		if c.Ready && (readySince.IsZero() || c.Since.Before(readySince)) {
			readySince = c.Since
		}
	}
	for _, name := range p.Order {
		i := slices.IndexFunc(clusters, func(c Cluster) bool { return c.Name == name })
		if i < 0 {
			continue
		}
		next.Order = append(next.Order, name)
		left := max(clusters[i].Since.Sub(now), readySince.Sub(now)) + grace
		switch {
		case clusters[i].Ready:
		case slices.Contains(p.Lost, name):
			next.Lost = append(next.Lost, name)
		case readySince.IsZero():
		case left <= 0:
			next.Lost = append(next.Lost, name)
		case wait == 0 || left < wait:
			wait = left
		}
	}
	return next, wait
}

// Vacancies returns how many more members are to be picked, and those that can be. The bound's come first.
func (r Rules) Vacancies(clusters []Cluster) (n int, open []string) {
	if r.bound != nil {
		if n, open = r.bound.Vacancies(clusters); len(open) > 0 {
			return n, open
		}
	}
	if r.pick == 0 {
		return n, nil
	}
	candidates := r.candidates(clusters)
	if _, n = r.history.take(r.pick, candidates); n == 0 {
		return 0, nil
	}
	for _, c := range clusters {
		if candidates.Has(c.Name) && c.Ready && !r.tainted(c, v1alpha1.NoSchedule) && !slices.Contains(r.history.Order, c.Name) {
			open = append(open, c.Name)
		}
	}
	return n, open
}

// Free is what a member's Nodes have left.
type Free struct{ MilliCPU, Memory int64 }

// With adds the n of the open members that have the most free. A member is as good as its scarcer resource, measured against
// the most that any has. key breaks ties.
func (p Picks) With(n int, open []string, free map[string]Free, key string) Picks {
	most := Free{MilliCPU: 1, Memory: 1}
	for _, name := range open {
		most = Free{MilliCPU: max(most.MilliCPU, free[name].MilliCPU), Memory: max(most.Memory, free[name].Memory)}
	}
	room := func(name string) float64 {
		return min(float64(free[name].MilliCPU)/float64(most.MilliCPU), float64(free[name].Memory)/float64(most.Memory))
	}
	ranked := slices.SortedFunc(slices.Values(open), func(a, b string) int {
		return cmp.Or(cmp.Compare(room(b), room(a)), cmp.Compare(rank(a, key), rank(b, key)), cmp.Compare(a, b))
	})
	p.Order = slices.Concat(p.Order, ranked[:min(n, len(ranked))])
	return p
}
