package propagation

import (
	"slices"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// markReplaced marks the backends whose addresses are withdrawn although they cannot be seen. An API server that is away
// does not prove that the pods are down, so an address stays until they have started elsewhere, and another member serves.
func (s *hubSync) markReplaced(backends []kinds.Backend, out outcome) {
	servedElsewhere := slices.ContainsFunc(backends, func(b kinds.Backend) bool {
		return b.Known && b.Serving && b.Copy != nil && kinds.HasAddress(b.Copy)
	})
	for i, b := range backends {
		givenUp := out.lost.Has(b.Member) || (!out.record.Holds(b.Member) && !s.observed[b.Member].Ready)
		backends[i].Lost = givenUp && servedElsewhere && !s.frontsPodsIn(b.Member)
	}
}

// frontsPodsIn reports whether the Service selects a federated workload that nothing has replaced in the member.
func (s *hubSync) frontsPodsIn(member string) bool {
	selects := kinds.UsedBy(s.obj)
	return selects != nil && slices.ContainsFunc(s.snapshot.residents(s.key.Namespace, member), func(r resident) bool {
		return r.kind.Serves() && selects(r.kind.PodOf(r.obj)) && !recordOf(r.obj).Replaced(member)
	})
}

// wakeFronts wakes the Services of a workload whose record has changed while a member is away.
func (snap *snapshot) wakeFronts(k *hubKind, change loop.Change[*kinds.Object]) {
	if !slices.ContainsFunc(snap.members, func(m *memberCluster) bool { return !m.Ready }) {
		return
	}
	record := func(obj *kinds.Object) string { return obj.GetAnnotations()[placement.RecordAnnotation] }
	if both := change.Both(); len(both) == 2 && record(both[0]) == record(both[1]) {
		return
	}
	services, pod := snap.kinds[kinds.Services], k.PodOf(change.Object())
	for _, service := range services.in(pod.GetNamespace()) {
		if selects := kinds.UsedBy(service); kinds.Balanced(service) && selects != nil && selects(pod) {
			change.Wake(services.key(service))
		}
	}
}
