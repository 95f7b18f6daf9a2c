package checker

import (
	"slices"
	"testing"
	"time"
)

func TestRestore(t *testing.T) {
	const realUID, ghostUID = "00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-00000000000b"
	const collector = "garbage-collector-controller"
	set := func(uid string) step { return write("create", "replicasets/set", "spec: {replicas: 1}").withUID(uid) }
	asks := func(s step, body string) step {
		s.body = body
		return s.as(by("replicaset", "a"))
	}
	podOf := func(name, uid string) step {
		return asks(pod(name, uid), "metadata: {"+ownedBy(uid)+"}")
	}
	holder := claim("replicaset", "a")
	status := write("update", "replicasets/set", "spec: {replicas: 1}").withUID(realUID)
	onVersion := func(version string) step { return asks(status, `metadata: {resourceVersion: "`+version+`"}`) }
	owner := write("create", "configmaps/owner", "")
	child := write("create", "configmaps/child", "", "ownerReferences: [{uid: owner}]")
	collect := write("delete", "configmaps/child", "", child.metadata).as(by(collector, "a"))
	inMember := write("update", "configmaps/c", "").in("member-1").as(by(propagation, "b"))

	for _, c := range []struct {
		name, breaks        string
		copied, lost, after []step
	}{
		{name: "a lost pod is made again",
			copied: []step{holder, set(realUID)}, lost: []step{podOf("p", realUID)}, after: []step{podOf("q", realUID)}},
		{name: "a copied pod is made again", breaks: NoSurplus,
			copied: []step{holder, set(realUID), podOf("p", realUID)}, after: []step{podOf("q", realUID)}},
		{name: "a pod that the copy may lack is made again",
			copied: []step{holder, set(realUID), podOf("p", realUID).lasting(1)}, after: []step{podOf("q", realUID)}},
		{name: "a pod whose delete was lost is replaced", breaks: NoSurplus,
			copied: []step{holder, set(realUID), podOf("p", realUID)}, lost: []step{write("delete", "pods/p", "", ownedBy(realUID))}, after: []step{podOf("q", realUID)}},
		{name: "the lost branch is judged too", breaks: NoSurplus,
			copied: []step{holder, set(realUID)}, lost: []step{podOf("p", realUID), podOf("q", realUID)}},
		{name: "a pod for a ghost", breaks: NoGhost,
			copied: []step{holder}, lost: []step{set(ghostUID)}, after: []step{podOf("p", ghostUID)}},
		{name: "a pod for the ghost's successor",
			copied: []step{holder}, lost: []step{set(ghostUID)}, after: []step{set(realUID), podOf("p", realUID)}},
		{name: "a refused write on a lost version", breaks: NoGhost,
			copied: []step{holder, set(realUID)}, lost: []step{status}, after: []step{onVersion("3").answered(409)}},
		{name: "a refused write on a copied version",
			copied: []step{holder, set(realUID)}, lost: []step{status}, after: []step{onVersion("2").answered(409)}},
		{name: "a version that is used again",
			copied: []step{holder, set(realUID)}, lost: []step{status}, after: []step{onVersion("3")}},
		{name: "the owner's delete was lost", breaks: OwnerLives,
			copied: []step{claim(collector, "a"), owner, child}, lost: []step{write("delete", "configmaps/owner", "")}, after: []step{collect}},
		{name: "a member was written under a claim that is lost since",
			copied: []step{claim(propagation, "a")}, lost: []step{claim(propagation, "b"), inMember}},
		{name: "a member is written under a lost claim", breaks: OneWriter,
			copied: []step{claim(propagation, "a")}, lost: []step{claim(propagation, "b")}, after: []step{inMember}},
	} {
		// Step i comes at second i.
		justBefore := func(i int) time.Time { return storyStart.Add(time.Duration(i)*time.Second - time.Millisecond) }
		copied := justBefore(len(c.copied))
		judge(t, func(l *Log) []Violation {
			l.SetRestore(Restore{CopyBegan: copied, CopyEnded: copied, At: justBefore(len(c.copied) + len(c.lost))})
			return l.Safety()
		}, []story{{c.name, c.breaks, slices.Concat(c.copied, c.lost, c.after)}})
	}
}
