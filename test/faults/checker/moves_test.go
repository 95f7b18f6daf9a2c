package checker

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const (
	memberA, memberB = "member-1", "member-2"
	underPolicy      = "annotations: {flyball.io/placement-policy: p}"
	terminating      = `deletionTimestamp: "2030-01-01T00:00:00Z", deletionGracePeriodSeconds: 30`
)

// narrowed is the start of a story in which federation may leave memberA.
var narrowed = []step{claim(propagation, "a"), write("create", "placementpolicies/p", "spec: {clusters: [{name: member-2}]}")}

// toCopy is a write of federation's to a member.
func toCopy(member, verb, target, fields string, metadata ...string) step {
	return write(verb, target, fields, metadata...).in(member).withUID(member + target).as(by(propagation, "a"))
}

func replicasOf(n int) string { return fmt.Sprintf("spec: {replicas: %d}", n) }

func TestAvailableReplicas(t *testing.T) {
	for _, target := range []string{"deployments/web", "statefulsets/web"} {
		original := func(n, generation, observed int) step {
			return write("update", target, fmt.Sprintf("%s, status: {observedGeneration: %d}", replicasOf(n), observed), underPolicy, fmt.Sprint("generation: ", generation))
		}
		scale := func(member string, n int) step { return toCopy(member, "patch", target, replicasOf(n)) }
		leave := toCopy(memberA, "delete", target, replicasOf(1))
		owner := func(member string) string { return member + target }
		var sets []step
		if target == "deployments/web" {
			for _, member := range []string{memberA, memberB} {
				sets = append(sets, write("create", "replicasets/"+member, replicasOf(9), ownedBy(member+target)).in(member))
			}
			owner = func(member string) string { return member }
		}
		pod := func(member, name, ready string, metadata ...string) step {
			status := fmt.Sprintf(`status: {conditions: [{type: Ready, status: "%s"}]}`, ready)
			return write("patch", "pods/"+name, status, append(metadata, ownedBy(owner(member)))...).in(member)
		}
		// after starts with one of two replicas ready in each member.
		after := func(steps ...step) []step {
			spread := []step{original(2, 1, 1), scale(memberA, 1), scale(memberB, 1), pod(memberA, "a1", "True"), pod(memberB, "b1", "True")}
			return slices.Concat(narrowed, sets, spread, steps)
		}
		grow, replacement := scale(memberB, 2), pod(memberB, "b2", "True")
		t.Run(target, func(t *testing.T) {
			judge(t, (*Log).Safety, []story{
				{"a copy goes after its replacement is ready", "", after(grow, replacement, leave)},
				{"a copy goes with no replacement", NoHarm, after(leave)},
				{"a copy is scaled down with no replacement", NoHarm, after(scale(memberA, 0))},
				{"the replacement is not ready", NoHarm, after(grow, pod(memberB, "b2", "False"), leave)},
				{"the replacement is ready too late", NoHarm, after(grow, leave, replacement)},
				{"the replacement may have been in time", "", after(grow, leave.lasting(2), replacement)},
				{"the replacement is terminating", NoHarm, after(grow, replacement, pod(memberB, "b2", "True", terminating), leave)},
				{"the replacement has gone", NoHarm, after(grow, replacement, write("delete", "pods/b2", "").in(memberB), leave)},
				{"both members give up a replica against the other's", NoHarm, after(grow, replacement, scale(memberB, 1), leave)},
				{"only a pod that is not ready is taken", "", after(pod(memberA, "a1", "False"), leave)},
				{"the user has scaled down", "", after(original(1, 2, 1), leave)},
				{"a scale-up is not yet observed", "", after(original(1, 2, 2), original(2, 3, 2), leave)},
				{"a scale-up has been observed", NoHarm, after(original(1, 2, 2), original(2, 3, 3), leave)},
				{"the user has deleted the original", "", after(write("delete", target, ""), leave)},
			})
		})
	}
}

func TestWhatPodsNeed(t *testing.T) {
	const spec = "spec: {volumes: [{name: k, secret: {secretName: needed}}, {name: c, configMap: {name: needed}}]}"
	const label = "labels: {app: web}"
	running := write("create", "pods/web", spec, label).in(memberA)
	for resource, selects := range map[string]string{"secrets": "", "configmaps": "", "services": "spec: {selector: {app: web}}"} {
		departure := func(name, fields string, steps ...step) []step {
			target := resource + "/" + name
			placed := []step{write("create", target, fields, underPolicy), toCopy(memberA, "patch", target, fields)}
			return slices.Concat(narrowed, placed, steps, []step{toCopy(memberA, "delete", target, "")})
		}
		t.Run(resource, func(t *testing.T) {
			judge(t, (*Log).Safety, []story{
				{"its pod runs", NoHarm, departure("needed", selects, running)},
				{"its pod is stopping", NoHarm, departure("needed", selects, running, write("delete", "pods/web", spec, label, terminating).in(memberA))},
				{"its pod has gone", "", departure("needed", selects, running, write("delete", "pods/web", "").in(memberA))},
				{"its pod has ended", "", departure("needed", selects, write("create", "pods/web", spec+", status: {phase: Succeeded}", label).in(memberA))},
				{"its pod is in another member", "", departure("needed", selects, running.in(memberB))},
				{"the pod needs another", "", departure("other", "spec: {selector: {app: other}}", running)},
				{"the user has deleted it", "", departure("needed", selects, running, write("delete", resource+"/needed", ""))},
			})
		})
	}
}

func TestClaimsStay(t *testing.T) {
	const collector, data, set = "garbage-collector-controller", "persistentvolumeclaims/data", "statefulsets/db"
	copied := []step{write("create", data, "", underPolicy), toCopy(memberA, "patch", data, "")}
	dropped := toCopy(memberA, "delete", data, "")
	owned := []step{
		claim(collector, "m").in(memberA), write("create", set, "", underPolicy), toCopy(memberA, "patch", set, ""),
		write("create", data, "", ownedBy(memberA+set)).in(memberA),
	}
	setLeaves, userDeletes := toCopy(memberA, "delete", set, ""), write("delete", set, "")
	collected := write("delete", data, "", ownedBy(memberA+set)).in(memberA).as(by(collector, "m"))
	judge(t, (*Log).Safety, []story{
		{"a claim leaves its member", NoHarm, slices.Concat(narrowed, copied, []step{dropped})},
		{"the user deletes a claim", "", slices.Concat(narrowed, copied, []step{write("delete", data, ""), dropped})},
		{"a set that leaves takes its claim along", NoHarm, slices.Concat(narrowed, owned, []step{setLeaves, collected})},
		{"the user deletes a set", "", slices.Concat(narrowed, owned, []step{userDeletes, setLeaves, collected})},
		{"and makes another at once", "", slices.Concat(narrowed, owned, []step{userDeletes, setLeaves, write("create", set, "").withUID("next"), collected})},
	})
}

func TestOnlyUnselectedCopiesLeave(t *testing.T) {
	const target, drained = "configmaps/c", `[{key: drain, value: "1"}]`
	departure := func(policy string, steps ...step) []step {
		placed := []step{claim(propagation, "a"), write("create", "placementpolicies/p", "spec: {"+policy+"}"), write("create", target, "", underPolicy), toCopy(memberA, "patch", target, "")}
		return slices.Concat(placed, steps, []step{toCopy(memberA, "delete", target, "")})
	}
	taint := func(member string) step { return write("update", "clusters/"+member, "spec: {taints: "+drained+"}") }
	judge(t, (*Log).Safety, []story{
		{"the policy lists another member", "", departure("clusters: [{name: member-2}]")},
		{"the policy lists the member", OwnerLives, departure("clusters: [{name: member-1}]")},
		{"the selector selects nobody", OwnerLives, departure("clusterSelector: {matchLabels: {region: misspelt}}")},
		{"the member is drained", "", departure("", taint(memberA))},
		{"another member is drained", OwnerLives, departure("", taint(memberB))},
		{"the taint is tolerated", OwnerLives, departure("tolerations: "+drained, taint(memberA))},
	})
}

func TestNoRevert(t *testing.T) {
	const target = "deployments/web"
	const newer = "spec: {replicas: 2, template: {image: new}}, data: {k: new}"
	original := write("update", target, "", underPolicy)
	start := slices.Concat(narrowed, []step{original, toCopy(memberA, "patch", target, newer)})
	patched := func(fields string, metadata ...string) step {
		return toCopy(memberA, "patch", target, fields, metadata...)
	}
	for _, c := range []struct {
		name, breaks string
		write        step
	}{
		{"a copy is deleted", NoRevert, toCopy(memberA, "delete", target, "")},
		{"a copy is scaled", NoRevert, patched("spec: {replicas: 1, template: {image: new}}, data: {k: new}")},
		{"a copy gets another template", NoRevert, patched("spec: {replicas: 2, template: {image: old}}, data: {k: new}")},
		{"a copy gets other data", NoRevert, patched("spec: {replicas: 2, template: {image: new}}, data: {k: old}")},
		{"a copy is annotated", "", patched(newer, "annotations: {a: b}")},
		{"a copy is made again", "", toCopy(memberB, "patch", target, newer)},
	} {
		putBack := original.as(RestoreAgent)
		judge(t, (*Log).Safety, []story{
			{c.name + " after its original is put back", c.breaks, slices.Concat(start, []step{putBack, original.as(by(propagation, "a")), c.write})},
			{c.name + " after that and an edit", "", slices.Concat(start, []step{putBack, original, c.write})},
		})
		// Step i comes at second i.
		restored := storyStart.Add(time.Duration(len(start))*time.Second - time.Millisecond)
		resumedAfter := func(pause time.Duration) func(*Log) []Violation {
			return func(l *Log) []Violation {
				l.SetRestore(Restore{CopyBegan: restored, CopyEnded: restored, At: restored, Resumed: restored.Add(pause)})
				return l.Safety()
			}
		}
		steps := slices.Concat(start, []step{c.write})
		judge(t, resumedAfter(time.Minute), []story{{c.name + " after etcd is restored", c.breaks, steps}})
		judge(t, resumedAfter(0), []story{{c.name + " after the users have resumed", "", steps}})
	}
}
