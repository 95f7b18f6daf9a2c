package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

const propagator = "federation-propagation-controller"

// ClusterRef names a member's Cluster.
func ClusterRef(member string) Ref {
	return Ref{Group: v1alpha1.GroupVersion.Group, Kind: "Cluster", Name: member}
}

// Cluster judges a member by its last probe.
func Cluster(obj Object) Finding {
	ready := conditionOf(obj, v1alpha1.ClusterReady)
	name := shellWord(obj.GetName())
	f := found(Waiting, "%s", join(": ", ready.reason, ready.message))
	switch {
	case ready.status == "":
		return found(Waiting, "has not been probed").withController("federation-cluster-controller")
	case ready.holds():
		return found(Healthy, "is Ready").withController("federation-cluster-controller")
	case strings.HasPrefix(ready.reason, "Credentials"):
		return f.advise("renew its credentials with `flyball join %s --member-kubeconfig FILE`", name)
	case strings.HasPrefix(ready.reason, "ClusterNot"):
		return f.advise("bring its API server back or, if it will not return, run `flyball unjoin %s`", name)
	}
	return f.advise("run `flyball unjoin %s`, and join the cluster that was meant", name)
}

// merged judges the status that federation has put together from the copies.
func merged(obj Object) Finding {
	switch RefOf(obj).GroupKind().String() {
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps":
		return replicaCountsOf(obj).finding()
	case "Job.batch":
		return jobStatus(obj)
	case "Service", "Ingress.networking.k8s.io":
		return Address(obj, Event{})
	}
	if f := byConvention(obj, false, ""); f.State != Healthy {
		return f
	}
	return found(Healthy, "is in place")
}

// Federated judges an object of the hub that is for the members to run. unready has the members that are known not to be ready.
func Federated(obj Object, unready map[string]bool, last Event) Finding {
	if !slices.Contains(obj.GetFinalizers(), v1alpha1.FederationFinalizer) {
		if last.Reason == "NotFederated" || last.Reason == "Unplaced" || last.Reason == "InvalidPlacement" {
			return found(Waiting, "is not federated: %s", last.Message).advise("see to that, or label it %s=false", v1alpha1.FederateLabel).withController(propagator)
		}
		return found(Waiting, "is to be federated, and has not been placed").withController(propagator)
	}
	record, err := placement.ReadRecord(obj.GetAnnotations())
	if err != nil {
		return found(Unknown, "%v", err).withController(propagator)
	}
	lines, general := kinds.ReadReport(obj, record)
	f := merged(obj).withController(propagator)
	members := slices.Sorted(maps.Keys(record.Members))
	f.Message += ", in " + cmp.Or(firstFew(slices.Clone(members)), "no member")
	if general != "" {
		cause := found(Waiting, "%s", general).about("placement")
		if !strings.Contains(general, "`") { // Otherwise it has the command that mends it.
			cause = cause.advise("check its PlacementPolicy and annotations against `kubectl get clusters.flyball.io`")
		}
		f.Causes = []Finding{cause}
	}
	for _, name := range members {
		if general != "" && len(lines) == 0 && !unready[name] {
			continue // The members are left as they are, and the report is only of why.
		}
		m := memberLine(lines[name]).about("member " + name)
		if unready[name] && m.State == Healthy {
			m = found(Waiting, "is not ready").about(m.Subject)
		}
		if m.State != Healthy || f.State != Healthy {
			m.Leads = []Lead{memberLead(obj, name, unready[name] || unreachable(lines[name]))}
			f.Causes = append(f.Causes, m)
		}
	}
	if f.State == Healthy && len(f.Causes) > 0 {
		f.State = Waiting
	}
	return withStages(f, obj, lines)
}

// withStages puts an unfinished rollout first, in place of the members that merely wait for it.
func withStages(f Finding, obj Object, lines map[string]string) Finding {
	state, staged := stages.Read(obj)
	if !staged || len(state.Follows) > 0 || state.Phase == stages.Complete {
		return f
	}
	subject := shellWord(strings.ToLower(obj.GetKind()) + "/" + obj.GetName())
	if obj.GetNamespace() != "" {
		subject += " -n " + shellWord(obj.GetNamespace())
	}
	rollout := found(Waiting, "%s: %s", state.Phase, state.Message).about(fmt.Sprint("revision ", state.Target().Number))
	switch state.Phase {
	case stages.Halted:
		rollout.State = Failed
		rollout = rollout.advise("mend the cause and run `flyball rollout resume %s`, or go back with `flyball rollout undo %[1]s`", subject)
	case stages.Paused:
		rollout = rollout.advise("run `flyball rollout resume %s`", subject)
	case stages.WaitingForApproval:
		rollout = rollout.advise("run `flyball rollout approve %s`", subject)
	}
	causes := slices.DeleteFunc(f.Causes, func(c Finding) bool {
		line, _, waits := strings.Cut(lines[strings.TrimPrefix(c.Subject, "member ")], ", waits in stage")
		return waits && memberLine(line).State == Healthy
	})
	f.State = rollout.State
	f.Causes = append([]Finding{rollout}, causes...)
	return f
}

// Leaving judges federation's finalizer, which waits for each member that may hold a copy.
func Leaving(obj Object, unready map[string]bool) Finding {
	f := Finalizer(obj, v1alpha1.FederationFinalizer, SearchResult{})
	f.Message += ", which waits for the copies to go"
	record, _ := placement.ReadRecord(obj.GetAnnotations()) // Without a record, the finding points at the controller.
	for _, name := range slices.Sorted(maps.Keys(record.Members)) {
		f.Leads = append(f.Leads, memberLead(obj, name, unready[name]))
	}
	return f
}

// memberLead is the member's copy or, if that is out of reach, the member.
func memberLead(obj Object, member string, unready bool) Lead {
	if unready {
		return Lead{Ref: ClusterRef(member)}
	}
	ref := RefOf(obj)
	ref.Member = member
	return Lead{Ref: ref}
}

var (
	availability = regexp.MustCompile(`^(\d+) of (\d+) available$`)
	inPlace      = regexp.MustCompile(`^(in place|has the namespace already|complete|\d+ (replicas within|active,) .*)$`)
)

// unreachable reports whether the hub cannot reach the member. The line says so before the Cluster has failed enough probes to be unready.
func unreachable(line string) bool { return strings.HasPrefix(line, "unreachable") }

func memberLine(line string) Finding {
	f := found(Waiting, "%s", cmp.Or(line, "nothing is reported of it"))
	switch counts := availability.FindStringSubmatch(line); {
	case (counts != nil && counts[1] == counts[2]) || inPlace.MatchString(line):
		f.State = Healthy
	case unreachable(line):
		return f.advise("see that its API server is up, and that the hub can reach it")
	case strings.HasSuffix(line, ", stays since it holds data"):
		f.State = Healthy
	case strings.HasSuffix(line, ", stays since it has nowhere to go"):
		return f.advise("have its policy select a member that is ready and not drained")
	case strings.HasSuffix(line, ", stays until its replacement is available"), strings.HasSuffix(line, ", waits for its turn to roll out"):
		return f.advise("wait for the pods in the other members")
	case strings.HasSuffix(line, ", stays while pods may need it"):
		return f.advise("wait for the workloads that are leaving this member")
	case strings.HasPrefix(line, "has an object of its own"):
		return f.advise("delete the member's object, or take it over with the annotation %s=true, and %[1]s=%s on the Namespace", v1alpha1.AdoptAnnotation, v1alpha1.AdoptContents)
	case counts == nil && strings.Contains(line, ": "):
		return f.advise("change the object, or what makes the member refuse it")
	default:
		f.Controller = propagator
	}
	return f
}
