package checker

import (
	"fmt"
	"testing"
)

func TestOneWriter(t *testing.T) {
	work := func(agent string) step { return write("update", "configmaps/c", "").as(agent) }
	a, b := work(by("job", "a")), work(by("job", "b"))
	toMember := work(by(propagation, "a")).in("member-1")
	// The namespace run-0000001 is in one of two ranges.
	ranged := func(identity string, i int) step {
		return work(fmt.Sprintf("flyball/v1 (job; %s; %d/2)", identity, (rangeOf("run-0000001", 2)+i)%2))
	}
	judge(t, (*Log).Safety, []story{
		{"a hand-over", "", []step{claim("job", "a"), a, claim("job", "b"), b}},
		{"the old holder writes on", OneWriter, []step{claim("job", "a"), a, claim("job", "b"), b, a}},
		{"the old holder's write is refused", OneWriter, []step{claim("job", "a"), claim("job", "b"), a.answered(409)}},
		{"the old holder writes to a member", OneWriter, []step{claim(propagation, "a"), claim(propagation, "b"), toMember}},
		{"a member's own controller holds its claim there", "", []step{claim("job", "b"), claim("job", "a").in("member-1").withUID("own"), a.in("member-1")}},
		{"the new holder writes early", OneWriter, []step{claim("job", "a"), b, claim("job", "b")}},
		{"versions order what times cannot", OneWriter, []step{claim("job", "a"), claim("job", "b").lasting(5), a}},
		{"a member's versions order nothing", "", []step{claim(propagation, "a"), claim(propagation, "b").lasting(5), toMember}},
		{"the claim's write lost its answer", "", []step{claim("job", "a"), claim("job", "b").cutOff(), b}},
		{"another controller's claim", OneWriter, []step{claim("other", "a"), a}},
		{"an agent that names no claim", OneWriter, []step{claim("job", "a"), work("flyball/v1")}},
		{"within its range", "", []step{claim("job", "a,a"), ranged("a", 0)}},
		{"outside its range", OneWriter, []step{claim("job", "a,a"), ranged("a", 1)}},
		{"a Namespace is in no range", "", []step{claim("job", "a,a"), write("patch", "namespaces/n", "").as(ranged("a", 1).agent)}},
		{"under an old number of ranges", OneWriter, []step{claim("job", "a,a"), a}},
	})
}

func pod(name, owner string) step { return write("create", "pods/"+name, "", ownedBy(owner)) }

func TestNoSurplus(t *testing.T) {
	set := func(replicas, generation, observed int) step {
		return write("update", "replicasets/set", fmt.Sprintf("spec: {replicas: %d}, status: {observedGeneration: %d}", replicas, observed), fmt.Sprint("generation: ", generation))
	}
	p, q := pod("p", "set"), pod("q", "set")
	deleted := write("delete", "pods/p", "", ownedBy("set"))
	rollout := func(old, current int) []step {
		scale := func(name string, replicas int) step {
			return write("update", "replicasets/"+name, fmt.Sprintf("spec: {replicas: %d}", replicas), ownedBy("web")).as(by("deployment", "a"))
		}
		return []step{
			claim("deployment", "a"), write("create", "deployments/web", "spec: {replicas: 2, strategy: {rollingUpdate: {maxSurge: 25%}}}"),
			scale("old", old), scale("new", current),
		}
	}
	daemon := func(name, node string) step {
		return write("create", "pods/"+name, "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{values: ["+node+"]}]}]}}}}", ownedBy("agent"))
	}
	agent := write("create", "daemonsets/agent", "")
	judge(t, (*Log).Safety, []story{
		{"as many as asked for", "", []step{set(2, 1, 0), p, q}},
		{"one too many", NoSurplus, []step{set(1, 1, 0), p, q}},
		{"one too many, put right at once", NoSurplus, []step{set(1, 1, 0), p, q, deleted}},
		{"a replacement", "", []step{set(1, 1, 0), p, deleted, q}},
		{"a delete that may have come first", "", []step{set(1, 1, 0), p, deleted.cutOff(), q}},
		{"a delete that was refused", NoSurplus, []step{set(1, 1, 0), p, deleted.answered(409), q}},
		{"a scale-down not yet observed", "", []step{set(2, 1, 1), p, set(1, 2, 1), q}},
		{"a scale-down that was observed", NoSurplus, []step{set(2, 1, 1), p, set(1, 2, 2), q}},
		{"within the surge", "", rollout(2, 1)},
		{"beyond the surge", NoSurplus, rollout(2, 2)},
		{"a daemon on each node", "", []step{agent, daemon("p", "one"), daemon("q", "two")}},
		{"two daemons on a node", NoSurplus, []step{agent, daemon("p", "one"), daemon("q", "one")}},
	})
}

func TestExactJobs(t *testing.T) {
	job := func(status string) step {
		return write("update", "jobs/job", "spec: {completions: 2, parallelism: 2}, status: {"+status+"}")
	}
	ended := func(name, phase string, metadata ...string) step {
		return write("update", "pods/"+name, "status: {phase: "+phase+"}", append(metadata, ownedBy("job"))...)
	}
	const complete, first = `, conditions: [{type: Complete, status: "True"}]`, `annotations: {batch.kubernetes.io/job-completion-index: "0"}`
	p, q := ended("p", "Succeeded"), ended("q", "Succeeded")
	judge(t, (*Log).Safety, []story{
		{"counted right", "", []step{job(""), p, job("succeeded: 1"), ended("r", "Failed"), q, job("succeeded: 2, failed: 1" + complete)}},
		{"a pod counted twice", ExactJobs, []step{job(""), p, job("succeeded: 2")}},
		{"a failure not counted", ExactJobs, []step{job(""), p, q, ended("r", "Failed"), job("succeeded: 2" + complete)}},
		{"more successes than completions", ExactJobs, []step{job(""), p, q, ended("r", "Succeeded")}},
		{"an index run twice", ExactJobs, []step{job(""), ended("p", "Succeeded", first), ended("q", "Succeeded", first)}},
	})
}

func TestOwnerLives(t *testing.T) {
	const collector, graphs, federation = "garbage-collector-controller", "graph-instance", "federation-propagation-controller"
	// deletion has the controller delete a ConfigMap with the metadata, after the steps.
	deletion := func(controller, cluster, metadata string, steps ...step) []step {
		before := []step{claim(controller, "a"), write("create", "configmaps/child", "", metadata).in(cluster)}
		return append(append(before, steps...), write("delete", "configmaps/child", "", metadata).in(cluster).as(by(controller, "a")))
	}
	owner, gone := write("create", "configmaps/owner", ""), write("delete", "configmaps/owner", "")
	going := func(finalizer string) step {
		return write("delete", "configmaps/owner", "", `deletionTimestamp: "2030-01-01T00:00:00Z", finalizers: [`+finalizer+"]")
	}
	const owned, ofInstance = "ownerReferences: [{uid: owner}]", "labels: {kro.run/instance-id: owner}"
	original := write("create", "configmaps/child", "").withUID("original")
	judge(t, (*Log).Safety, []story{
		{"the owner is gone", "", deletion(collector, Hub, owned, owner, gone)},
		{"the owner lives", OwnerLives, deletion(collector, Hub, owned, owner)},
		{"only its name lives", "", deletion(collector, Hub, owned, owner, gone, owner.withUID("another"))},
		{"the owner may be gone", "", deletion(collector, Hub, owned, owner, gone.cutOff())},
		{"the owner waits for it", "", deletion(collector, Hub, owned, owner, going("foregroundDeletion"))},
		{"the owner orphans it", OwnerLives, deletion(collector, Hub, owned, owner, going("orphan"))},
		{"one of two owners lives", OwnerLives, deletion(collector, Hub, "ownerReferences: [{uid: lost}, {uid: owner}]", owner)},
		{"it has no owner", OwnerLives, deletion(collector, Hub, "")},
		{"its instance is gone", "", deletion(graphs, Hub, ofInstance, owner, gone)},
		{"its instance lives", OwnerLives, deletion(graphs, Hub, ofInstance, owner)},
		{"its original is gone", "", deletion(federation, "member-1", "", original, write("delete", "configmaps/child", "").withUID("original"))},
		{"its original lives", OwnerLives, deletion(federation, "member-1", "", original)},
	})
}

func TestNoDuplicate(t *testing.T) {
	node := func(name, cidr string) step { return write("patch", "nodes/"+name, "spec: {podCIDRs: ["+cidr+"]}") }
	slice := func(name, service string) step {
		return write("create", "endpointslices/"+name, "endpoints: [{addresses: [10.0.0.1]}]", ownedBy(service))
	}
	attachment := func(name string) step {
		return write("create", "volumeattachments/"+name, "spec: {source: {persistentVolumeName: disk}}")
	}
	bound := func(name string) step {
		return write("update", "persistentvolumeclaims/"+name, "spec: {volumeName: disk}")
	}
	a := node("a", "10.0.0.0/24")
	judge(t, (*Log).Safety, []story{
		{"ranges apart", "", []step{a, node("b", "10.0.1.0/24")}},
		{"ranges that overlap", NoDuplicate, []step{a, node("b", "10.0.0.128/25")}},
		{"a range used again", "", []step{a, write("delete", "nodes/a", ""), node("b", "10.0.0.0/24")}},
		{"a range in two clusters", "", []step{a, node("b", "10.0.0.0/24").in("member-1")}},
		{"an address in two Services", "", []step{slice("a", "one"), slice("b", "two")}},
		{"an address twice in one Service", NoDuplicate, []step{slice("a", "one"), slice("b", "one")}},
		{"a volume that moves", "", []step{attachment("a"), write("delete", "volumeattachments/a", ""), attachment("b")}},
		{"a volume attached twice", NoDuplicate, []step{attachment("a"), attachment("b")}},
		{"a volume bound twice", NoDuplicate, []step{bound("a"), bound("b")}},
	})
}
