package propagation

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

const ingressResource = "ingresses.networking.k8s.io"

// holdsOthers reports whether the kind's copies keep those of other objects in their member.
func (k *hubKind) holdsOthers() bool { return k.HasPods() || k.name == ingressResource }

// presence is a value of byPresence. The namespace "" stands for all.
func presence(namespace, member string) string { return namespace + "/" + member }

// byPresence files an object under the members in which it may be at work.
var byPresence = &cache.Index[*kinds.Object]{Values: func(obj *kinds.Object) (values []string) {
	if obj.GetKind() == "Job" && kinds.Ending(obj) != "" {
		return nil
	}
	for name, e := range recordOf(obj).Members {
		if e.Ended == "" {
			values = append(values, presence(obj.GetNamespace(), name), presence("", name))
		}
	}
	return values
}}

// byInUse files the objects that wait for pods under the namespace of those.
var byInUse = &cache.Index[*kinds.Object]{Values: func(obj *kinds.Object) []string {
	for _, e := range recordOf(obj).Members {
		if e.Stays == placement.InUse {
			return []string{reach(obj)}
		}
	}
	return nil
}}

// wakeInUse wakes what may have been staying for the object that has changed.
func (snap *snapshot) wakeInUse(change loop.Change[*kinds.Object]) {
	for _, k := range snap.kinds {
		for _, obj := range slices.Concat(k.by(byInUse, change.Object().GetNamespace()), k.by(byInUse, "")) {
			change.WakeAfter(k.key(obj), batchDelay)
		}
	}
}

// reach returns the namespace whose pods may use the object, or "" for all.
func reach(obj *kinds.Object) string {
	if kinds.ReachesOut(obj) {
		return ""
	}
	return obj.GetNamespace()
}

// resident is a federated workload that may have pods in some member.
type resident struct {
	kind *hubKind
	obj  *kinds.Object
}

func (snap *snapshot) residents(namespace, member string) (found []resident) {
	for _, k := range snap.kinds {
		if k.HasPods() {
			for _, obj := range k.by(byPresence, presence(namespace, member)) {
				found = append(found, resident{k, obj})
			}
		}
	}
	return found
}

// uses reports whether the test passes the workload's pods, as the hub or the member has their template.
func (r resident) uses(m *memberCluster, test func(pod *kinds.Object) bool) bool {
	c := m.observe(r.kind, r.kind.key(r.obj)).copy
	return test(r.kind.PodOf(r.obj)) || (c != nil && test(r.kind.PodOf(c)))
}

// inUse reports whether federated pods in the member may need the object. Pods read and call more than they name, so
// nothing of a namespace goes while one of its workloads is still to leave.
func (s *hubSync) inUse(member string) bool {
	seen := s.observed[member]
	obj := cmp.Or(seen.copy, s.obj)
	neighbours := s.snapshot.residents(s.key.Namespace, member)
	test := kinds.UsedBy(obj)
	callees := kinds.Callees(obj)
	switch {
	case !s.snapshot.healthy:
		return true
	case len(callees) > 0:
		// If it stayed for the sake of other namespaces' pods, it would have the member refuse their requests.
		return slices.ContainsFunc(callees, func(namespace string) bool { return len(s.snapshot.residents(namespace, member)) > 0 })
	case test == nil:
		return len(neighbours) > 0
	case slices.ContainsFunc(neighbours, func(r resident) bool { return s.isLeaving(r, member) }):
		return true
	case s.kind.name == kinds.Secrets && s.certifiesIn(member):
		return true
	}
	return slices.ContainsFunc(s.snapshot.residents(reach(obj), member), func(r resident) bool { return r.uses(seen.memberCluster, test) })
}

// awaitedNeighbours keeps a whole copy while another workload of the namespace is to leave the member and has no
// replacement yet. Its pods may call this one's, and cannot reach those in other members.
func (s *hubSync) awaitedNeighbours(member string) placement.Reason {
	for _, r := range s.snapshot.residents(s.key.Namespace, member) {
		if !r.kind.Serves() || r.obj.GetUID() == s.obj.GetUID() {
			continue
		}
		e := recordOf(r.obj).Members[member]
		unrecorded := !e.Leaving && s.isLeaving(r, member)
		if unrecorded || e.Stays == placement.AwaitsReplacement || e.Stays == placement.NowhereToGo {
			return placement.InUse
		}
	}
	return ""
}

func (s *hubSync) certifiesIn(member string) bool {
	ingresses := s.snapshot.kinds[ingressResource].by(byPresence, presence(s.key.Namespace, member))
	return slices.ContainsFunc(ingresses, func(ingress *kinds.Object) bool { return kinds.Certifies(s.key.Name, ingress) })
}

// isLeaving reports whether the workload is to leave the member. Its own sync may not have recorded that yet, so this
// selects as that will.
func (s *hubSync) isLeaving(r resident, member string) bool {
	other := &hubSync{
		controller: s.controller, snapshot: s.snapshot, kind: r.kind, key: r.kind.key(r.obj), now: s.now,
		obj: r.obj, oldRecord: recordOf(r.obj), warnings: sets.New[warning](),
	}
	if other.oldRecord.Members[member].Leaving || !other.federatedInItself() {
		return true
	}
	rules, err := other.placementRules(true)
	if err != nil {
		return false
	}
	situation, _ := other.situation(nil) // Only a first placement has to wait.
	return slices.Contains(rules.Select(situation).Leaving, member)
}
