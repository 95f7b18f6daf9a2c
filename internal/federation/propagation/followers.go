package propagation

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// stateOf returns the stages' state of an object that is federated. On any other, one was pasted from elsewhere.
func stateOf(obj *kinds.Object) (stages.State, bool) {
	if obj == nil || !hasFinalizer(obj) || handedBack(obj) {
		return stages.State{}, false
	}
	return stages.Read(obj)
}

// byStaged files the objects that have a state under their namespace.
var byStaged = &cache.Index[*kinds.Object]{Values: func(obj *kinds.Object) []string {
	if kinds.Text(obj, "metadata", "annotations", kinds.StagesAnnotation) == "" {
		return nil
	}
	return []string{obj.GetNamespace()}
}}

func canFollow(resource string) bool {
	return resource == kinds.ConfigMaps || resource == kinds.Secrets || resource == kinds.Services
}

// followerKey names an object within its namespace, as "secrets/NAME".
func followerKey(key loop.Key) string { return key.Kind + "/" + key.Name }

// keyIn is the reverse of followerKey.
func keyIn(namespace, named string) loop.Key {
	resource, name, _ := strings.Cut(named, "/")
	return loop.Key{Kind: resource, Namespace: namespace, Name: name}
}

// leadersOf returns the staged workloads that an object moves with, sorted.
func (snap *snapshot) leadersOf(of *hubKind, obj *kinds.Object) (leaders []stages.Leader) {
	if !canFollow(of.name) {
		return nil
	}
	for _, k := range snap.kinds {
		if !k.Serves() {
			continue
		}
		for _, workload := range k.by(byStaged, obj.GetNamespace()) {
			state, staged := stateOf(workload)
			if !staged || workload.GetDeletionTimestamp() != nil {
				continue
			}
			usedBy := kinds.UsedBy(obj)
			l := stages.Leader{Name: followerKey(k.key(workload)), State: state, Uses: usedBy != nil && usedBy(k.PodOf(workload))}
			if l.Needs(followerKey(of.key(obj))) {
				leaders = append(leaders, l)
			}
		}
	}
	slices.SortFunc(leaders, func(a, b stages.Leader) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(leaders, func(a, b stages.Leader) bool { return a.Name == b.Name })
}

// follow registers a follower's content, and returns which version each member is to hold.
func (s *hubSync) follow(st *staging, f stages.Follower, content stages.Content, copies map[string]*kinds.Object) func(string) stages.Revision {
	f = f.Register(content.Version(f.Salt))
	st.state = f.State
	for name := range copies {
		if _, heldBy := f.VersionOf(name); heldBy != "" {
			st.waiting[name] = "waits for the rollout of " + heldBy
		}
	}
	// The leaders wait for this object's versions and copies.
	for _, l := range f.Leaders {
		s.env.WakeAfter(keyIn(s.key.Namespace, l.Name), batchDelay)
	}
	return func(member string) stages.Revision {
		version, _ := f.VersionOf(member)
		return stages.Revision{Version: version}
	}
}

// uses returns what a workload sees of its followers. state may be zero.
func (s *hubSync) uses(state stages.State) map[string]stages.Use {
	uses := map[string]stages.Use{}
	if !s.kind.Serves() {
		return uses
	}
	for _, named := range s.kind.Dependencies(s.obj) {
		if key := keyIn(s.key.Namespace, named); canFollow(key.Kind) {
			uses[named] = s.use(key)
		}
	}
	services, pod := s.snapshot.kinds[kinds.Services], s.kind.PodOf(s.obj)
	for _, service := range services.in(s.key.Namespace) {
		key := services.key(service)
		named, use, selects := followerKey(key), s.use(key), kinds.UsedBy(service)
		// An edit that takes the Service away from these pods is rolled out with them too.
		stable := state.StableRevision().Uses[named]
		if (selects != nil && selects(pod)) || (stable != "" && stable != use.Current) {
			uses[named] = use
		}
	}
	return uses
}

// use works out the follower's present version itself, so that edits which come together make one revision.
func (s *hubSync) use(key loop.Key) stages.Use {
	k := s.snapshot.kinds[key.Kind]
	obj := k.get(key.Namespace, key.Name)
	state, staged := stateOf(obj)
	if !staged {
		return stages.Use{}
	}
	return stages.Use{Current: stages.ContentOf(k.Copy(obj, recordOf(obj))).Version(state.Salt), Stable: state.StableRevision().Version}
}

// lackingFollower names a follower whose version in the revision has yet to reach the member, or returns "".
func (s *hubSync) lackingFollower(member string, state stages.State, r stages.Revision) string {
	for _, named := range slices.Sorted(maps.Keys(r.Uses)) {
		key, version := keyIn(s.key.Namespace, named), r.Uses[named]
		k := s.snapshot.kinds[key.Kind]
		obj := k.get(key.Namespace, key.Name)
		own, staged := stateOf(obj)
		if !staged || version == "" || !recordOf(obj).Holds(member) || markOf(s.observed[member].observe(k, key).copy) == version {
			continue
		}
		if state.Unfinished() && r.Number == state.Target().Number && version != stages.Unknown {
			return named
		}
		// Going back waits neither for a version that is gone nor for one that another leader holds back.
		f := stages.Follower{Key: named, State: own, Leaders: s.snapshot.leadersOf(k, obj)}
		if r.Number == state.Target().Number && s.use(key).Current == version && !f.HeldBack(version, member, followerKey(s.key)) {
			return named
		}
		assigned, _ := f.VersionOf(member)
		if assigned == version && own.Stored(version) {
			return named
		}
	}
	return ""
}

// followerConnecting reports whether the member's watch of one of the revision's followers is still starting.
func (s *hubSync) followerConnecting(member string, r stages.Revision) bool {
	for named := range r.Uses {
		key := keyIn(s.key.Namespace, named)
		if k := s.snapshot.kinds[key.Kind]; k != nil && errors.Is(s.observed[member].observe(k, key).err, errConnecting) {
			return true
		}
	}
	return false
}

// wakeFollowers wakes what a workload leads, or has led.
func (k *hubKind) wakeFollowers(change loop.Change[*kinds.Object]) {
	if !k.Serves() {
		return
	}
	for _, workload := range change.Both() {
		state, _ := stateOf(workload)
		for _, r := range state.Revisions {
			for named := range r.Uses {
				change.Wake(keyIn(workload.GetNamespace(), named))
			}
		}
	}
}

// heldByLeader names a leader whose unfinished rollout has members that may still need the object, or returns "".
func (s *hubSync) heldByLeader() string {
	for _, l := range s.snapshot.leadersOf(s.kind, s.obj) {
		if l.Unfinished() {
			return l.Name
		}
	}
	return ""
}

// heldPrefix begins the report of a deleted object that is held by a leader.
const heldPrefix = "the copies stay until the rollout of "

// neededAgain reports whether the rollout that held a deleted object has gone back to a revision that uses it. The delete
// was then part of what has been undone.
func (s *hubSync) neededAgain() bool {
	_, report := kinds.ReadReport(s.obj, s.oldRecord)
	goesBack := func(l stages.Leader) bool { return !l.Unfinished() && len(l.Members) > 0 }
	return strings.Contains(report, heldPrefix) && slices.ContainsFunc(s.snapshot.leadersOf(s.kind, s.obj), goesBack)
}
