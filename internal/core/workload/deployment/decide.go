package deployment

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/kit"
)

// write creates or updates a ReplicaSet. From is nil for a new set.
type write struct{ From, To *appsv1.ReplicaSet }

// renumbers reports whether the update of an existing set gives it another revision, as a rollback does.
func (w write) renumbers() bool { return revisionOf(w.From) != revisionOf(w.To) }

type plan struct {
	// Writes are in an order that keeps the strategy's bounds even if only the first few are made.
	Writes []write
	Prune  []*appsv1.ReplicaSet
}

// sizes holds the sizes that sets are to have. A set that is left out keeps its size.
type sizes map[*appsv1.ReplicaSet]int64

func (s sizes) of(rs *appsv1.ReplicaSet) int64 {
	if n, ok := s[rs]; ok {
		return n
	}
	return size(rs)
}

// decide plans the next step. hasPods reports whether any pod of a set, deleted or not, has yet to finish.
func decide(r rollout, hasPods func(*appsv1.ReplicaSet) bool) plan {
	if r.d.DeletionTimestamp != nil {
		return plan{}
	}
	var want sizes
	switch {
	case r.d.Spec.Paused || r.rescaled():
		want = r.scale()
	case r.recreates():
		want = sizes{}
		for _, rs := range r.old {
			want[rs] = 0
		}
		if slices.ContainsFunc(r.old, func(rs *appsv1.ReplicaSet) bool { return !drained(rs) || hasPods(rs) }) {
			break
		}
		if r.latest == nil {
			return r.begin(r.replicas)
		}
		want[r.latest] = r.replicas
	case r.latest == nil:
		// No old pod goes until there is a set to replace it.
		return r.begin(min(r.replicas, max(0, r.replicas+r.surge-totalSize(r.old))))
	default:
		want = r.roll()
	}
	p := plan{Writes: r.writes(want)}
	if len(p.Writes) == 0 && (r.d.Spec.Paused || r.complete()) {
		p.Prune = r.surplusHistory()
	}
	return p
}

func (r rollout) begin(replicas int64) plan {
	rs := draft(newSet(r.d))
	r.promote(rs)
	r.resize(rs, replicas)
	return plan{Writes: []write{{To: rs}}}
}

// roll takes from the old sets what availability allows, unhealthy pods first, and gives the latest the room that this leaves.
func (r rollout) roll() sizes {
	want := sizes{}
	oldSize := totalSize(r.old)
	spare := oldSize + keptAvailable(r.latest) - (r.replicas - r.unavailable)
	shrink := func(rs *appsv1.ReplicaSet, floor int64) {
		removed := max(0, min(spare, want.of(rs)-floor))
		want[rs] = want.of(rs) - removed
		spare -= removed
		oldSize -= removed
	}
	for _, rs := range r.old {
		shrink(rs, keptAvailable(rs))
	}
	for _, rs := range r.old {
		shrink(rs, 0)
	}
	want[r.latest] = min(r.replicas, max(size(r.latest), r.replicas+r.surge-oldSize))
	return want
}

// sizedForOther reports whether the set was last scaled for another number of replicas.
func (r rollout) sizedForOther(rs *appsv1.ReplicaSet) bool {
	desired, ok := number(rs, desiredAnnotation)
	return ok && desired != r.replicas && size(rs) > 0
}

// rescaled reports whether a change of replicas has to be shared out before the rollout goes on.
func (r rollout) rescaled() bool {
	if r.recreates() && slices.ContainsFunc(r.old, kit.ReplicaSetActive) {
		return false // Their pods are about to go.
	}
	return slices.ContainsFunc(r.all(), r.sizedForOther)
}

// scale meets the number of replicas without advancing the rollout.
func (r rollout) scale() sizes {
	all := r.all()
	active := kit.Filter(all, kit.ReplicaSetActive)
	switch {
	case len(all) == 0:
		return nil
	case len(active) == 0:
		return sizes{all[len(all)-1]: r.replicas}
	case len(active) == 1:
		return sizes{active[0]: r.replicas}
	case r.latest != nil && size(r.latest) == r.replicas && keptAvailable(r.latest) == r.replicas && !r.sizedForOther(r.latest):
		want := sizes{}
		for _, rs := range r.old {
			want[rs] = 0
		}
		return want
	case r.recreates():
		return nil
	}
	return r.scaleInProportion(active)
}

// scaleInProportion scales each set by the factor by which the limit has changed since it was last scaled. What
// rounding leaves over goes to, or comes from, the largest.
func (r rollout) scaleInProportion(active []*appsv1.ReplicaSet) sizes {
	limit := r.limit()
	total := totalSize(active)
	left := limit - total
	order := kit.LargerOlderFirst
	if left > 0 {
		order = kit.LargerNewerFirst
	}
	slices.SortFunc(active, order)
	want := sizes{}
	for _, rs := range active {
		former, _ := number(rs, maxAnnotation)
		change := int64(math.Round(float64(size(rs))*float64(limit)/float64(cmp.Or(former, total)))) - size(rs)
		// No set changes against the direction of the whole, or by more than is left.
		change = min(max(change, min(left, 0)), max(left, 0))
		want[rs] = size(rs) + change
		left -= change
	}
	for _, rs := range active {
		change := max(left, -want[rs])
		want[rs] += change
		left -= change
	}
	return want
}

// limit is the most pods that all the sets together may ask for.
func (r rollout) limit() int64 {
	if r.replicas == 0 {
		return 0
	}
	return min(r.replicas+r.surge, math.MaxInt32)
}

// writes returns the changes that the sizes and the latest set's promotion need, those that shrink a set first.
func (r rollout) writes(want sizes) []write {
	var writes []write
	for _, rs := range r.all() {
		n, sized := want[rs]
		resized := sized && (n != size(rs) || r.sizedForOther(rs))
		if !resized && rs != r.latest {
			continue
		}
		to := draft(rs)
		if rs == r.latest {
			r.promote(to)
		}
		if resized {
			r.resize(to, n)
		}
		if size(to) != size(rs) || to.Spec.MinReadySeconds != rs.Spec.MinReadySeconds || !maps.Equal(to.Annotations, rs.Annotations) {
			writes = append(writes, write{From: rs, To: to})
		}
	}
	direction := func(w write) int { return cmp.Compare(size(w.To), size(w.From)) }
	slices.SortStableFunc(writes, func(a, b write) int { return cmp.Compare(direction(a), direction(b)) })
	return writes
}

// draft returns a copy whose annotations and size may be changed.
func draft(rs *appsv1.ReplicaSet) *appsv1.ReplicaSet {
	changed := *rs
	changed.Annotations = map[string]string{}
	maps.Copy(changed.Annotations, rs.Annotations)
	return &changed
}

func (r rollout) resize(draft *appsv1.ReplicaSet, replicas int64) {
	draft.Spec.Replicas = new(int32(replicas))
	draft.Annotations[desiredAnnotation] = strconv.FormatInt(r.replicas, 10)
	draft.Annotations[maxAnnotation] = strconv.FormatInt(min(r.replicas+r.surge, math.MaxInt32), 10)
}

// surplusHistory returns the drained sets among the lowest revisions past the limit.
func (r rollout) surplusHistory() []*appsv1.ReplicaSet {
	kept := kit.Filter(r.old, func(rs *appsv1.ReplicaSet) bool { return rs.DeletionTimestamp == nil })
	slices.SortStableFunc(kept, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	return kit.Filter(kept[:max(0, len(kept)-int(ptr.Deref(r.d.Spec.RevisionHistoryLimit, math.MaxInt32)))], drained)
}
