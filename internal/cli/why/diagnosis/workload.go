package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// replicaCounts is a workload's replicas, by its status.
type replicaCounts struct {
	wanted, present, ready, available int64
	// outdated have yet to be replaced by the rollout.
	outdated int64
	stale    bool
}

func replicaCountsOf(obj Object) replicaCounts {
	status := func(field string) int64 { return kinds.Int(obj, "status", field) }
	t := replicaCounts{
		wanted: kinds.Int(obj, "spec", "replicas"), present: status("replicas"), ready: status("readyReplicas"), available: status("availableReplicas"),
		stale: status("observedGeneration") < obj.GetGeneration(),
	}
	rolls := kinds.Text(obj, "spec", "updateStrategy", "type") != "OnDelete"
	switch kind := obj.GetKind(); {
	case kind == "DaemonSet":
		t.wanted = status("desiredNumberScheduled")
		t.present = status("currentNumberScheduled")
		t.ready = status("numberReady")
		t.available = status("numberAvailable")
		if rolls {
			t.outdated = t.present - status("updatedNumberScheduled")
		}
	case kind == "Deployment" || (kind == "StatefulSet" && rolls):
		t.outdated = max(0, t.present-status("updatedReplicas")-kinds.Int(obj, "spec", "updateStrategy", "rollingUpdate", "partition"))
	}
	return t
}

func (t replicaCounts) finding() Finding {
	f := found(Waiting, "%d of %d available", t.available, t.wanted)
	switch {
	case t.outdated > 0:
		f.Message += fmt.Sprintf(", %d not yet updated", t.outdated)
	case t.present > t.wanted:
		f.Message += fmt.Sprintf(", %d too many", t.present-t.wanted)
	case t.available >= t.wanted && !t.stale:
		f.State = Healthy
	}
	return f
}

func controllerOf(obj Object) string { return strings.ToLower(obj.GetKind()) + "-controller" }

func unobserved(obj Object) Finding {
	return found(Waiting, "no controller has acted on generation %d", obj.GetGeneration())
}

// Deployment judges a Deployment by its status and the ReplicaSets that it owns.
func Deployment(d Object, replicaSets []Object) Finding {
	t := replicaCountsOf(d)
	f := t.finding()
	progress := conditionOf(d, "Progressing")
	if progress.reason == "ReplicaSetCreateError" && f.State != Healthy {
		f.Message += "; its ReplicaSet is refused"
		return refused(f, d, progress.message)
	}
	if t.stale {
		return unobserved(d).withController(controllerOf(d))
	}
	paused, _, _ := unstructured.NestedBool(d.Object, "spec", "paused")
	neverStarted := t.present == 0 && t.wanted > 0
	if paused && (t.outdated > 0 || neverStarted) {
		f.Message += "; the rollout is paused"
		if turn, given := kinds.TurnOf(d); given && turn.IsZero() {
			return f.advise("leave it: its hub resumes it once another member has finished, unless it has been orphaned or detached")
		}
		return f.advise("resume it with %s", RefOf(d).kubectl("rollout resume"))
	}
	if f.State != Healthy {
		f.Controller = controllerOf(d)
		if progress.reason == "ProgressDeadlineExceeded" {
			f.Message += "; past its progress deadline"
		}
	}
	revision := func(rs Object) int {
		n, _ := strconv.Atoi(rs.GetAnnotations()["deployment.kubernetes.io/revision"])
		return n
	}
	newestFirst := slices.SortedFunc(slices.Values(replicaSets), func(a, b Object) int { return cmp.Compare(revision(b), revision(a)) })
	for i, rs := range newestFirst {
		own := replicaCountsOf(rs)
		if i == 0 || own.wanted+own.present+kinds.Int(rs, "status", "terminatingReplicas") > 0 {
			f.Leads = append(f.Leads, leadsTo(rs)...)
		}
		// The older ones wait for the newest, unless that has all its pods.
		if i == 0 && (f.State == Healthy || own.finding().State != Healthy) {
			break
		}
	}
	return f
}

// Pods are one workload's pods.
type Pods struct {
	Items []Object
	// All says that Items is complete.
	All bool
	// Warnings are the kubelets' about any pod of the namespace. They are all that is left of a pod that was rejected and then deleted.
	Warnings Events
}

func finished(pod Object) bool {
	phase := kinds.Text(pod, "status", "phase")
	return phase == "Succeeded" || phase == "Failed"
}

func serving(pod Object) bool { return !terminating(pod) && conditionOf(pod, "Ready").holds() }

// readyButUnhealthy returns the pods that are ready and yet not healthy.
func readyButUnhealthy(pods []Object, now time.Time) []Object {
	return filter(pods, func(pod Object) bool { return serving(pod) && Pod(pod, nil, now).State != Healthy })
}

// Replicated judges a ReplicaSet, ReplicationController, StatefulSet or DaemonSet. Its pods outrank its status,
// which stands still when its controller does.
func Replicated(obj Object, pods Pods, last Event, now time.Time) Finding {
	t := replicaCountsOf(obj)
	active := filter(pods.Items, func(pod Object) bool { return !terminating(pod) && !finished(pod) })
	unready := filter(active, func(pod Object) bool { return !serving(pod) })
	if pods.All {
		t.present = int64(len(active))
		t.ready = int64(len(active) - len(unready))
		t.available = min(t.available, t.ready)
	}
	f := t.finding()
	leaving := filter(pods.Items, terminating)
	waitsForAPod := kinds.Text(obj, "spec", "podManagementPolicy") == "OrderedReady" && len(unready)+len(leaving) > 0
	var refusal string
	failure := conditionOf(obj, "ReplicaFailure")
	braked := failure.holds() && failure.reason == reconcile.BrakeReason
	if braked {
		f.Message += "; " + failure.String()
	} else if failure.holds() {
		refusal = failure.message
	} else if last.Reason == "FailedCreate" && !strings.HasPrefix(obj.GetKind(), "Replica") && !waitsForAPod {
		refusal = last.Message
	}
	switch {
	case t.present < t.wanted && refusal != "":
		f.Message += "; new pods are refused"
		f.Leads = leadsTo(unready...)
		return refused(f, obj, refusal)
	case t.stale:
		return unobserved(obj).withController(controllerOf(obj))
	case t.wanted == 0 && len(leaving) > 0:
		f = found(Waiting, "is scaled to 0, and its pods have not all gone")
	case f.State == Healthy:
		f.Leads = leadsTo(readyButUnhealthy(active, now)...)
		return withRepeatedEvictions(f, pods, now)
	case t.ready >= t.wanted && t.available < t.ready && kinds.Int(obj, "spec", "minReadySeconds") > 0:
		f = f.advise("wait: a pod counts once it has been ready for minReadySeconds, %d", kinds.Int(obj, "spec", "minReadySeconds"))
	}
	if len(unready) > 0 {
		f.Leads = leadsTo(slices.Concat(unready, readyButUnhealthy(active, now))...)
	} else {
		f.Leads = leadsTo(leaving...)
	}
	if waitsForAPod {
		f.Causes = append(f.Causes, outdatedPods(obj, unready)...)
	}
	if int64(len(filter(active, admitted))) < t.wanted {
		f = withRejections(f, obj, pods, now)
	}
	if braked && len(f.Leads)+len(f.Causes) == 0 {
		f = f.advise("look at its failed pods with `kubectl describe`. If it has none, find what deletes them, or the admission policy or webhook that changes their labels")
	}
	return f.withController(controllerOf(obj))
}

// outdatedPods names the unready pods of an ordered StatefulSet that have another template than the set. It waits for
// them, so that neither a mended template nor an undo reaches them.
func outdatedPods(set Object, unready []Object) (causes []Finding) {
	wanted := kinds.Text(set, "status", "updateRevision")
	for _, pod := range unready {
		if revision := pod.GetLabels()[appsv1.StatefulSetRevisionLabel]; revision != "" && wanted != "" && revision != wanted {
			cause := found(Waiting, "it is of an earlier template, and the StatefulSet replaces no pod while one is not ready").about("pod " + pod.GetName())
			causes = append(causes, cause.advise("if the template has been mended, run %s", RefOf(pod).kubectl("delete")))
		}
	}
	return causes
}

func jobStatus(job Object) Finding {
	if failure := conditionOf(job, "Failed"); failure.holds() {
		return found(Failed, "%s", join(": ", failure.reason, failure.message)).advise("mend what made it fail, then delete the Job and create it again")
	}
	if conditionOf(job, "Complete").holds() {
		return found(Healthy, "is complete")
	}
	status := func(field string) int64 { return kinds.Int(job, "status", field) }
	return found(Waiting, "%d active, %d succeeded, %d failed", status("active"), status("succeeded"), status("failed"))
}

// Job judges a Job by its status and its pods.
func Job(job Object, pods Pods, last Event, now time.Time) Finding {
	f := jobStatus(job)
	failed := filter(pods.Items, func(pod Object) bool { return kinds.Text(pod, "status", "phase") == "Failed" })
	running := filter(pods.Items, func(pod Object) bool { return !finished(pod) })
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	switch manager := kinds.Text(job, "spec", "managedBy"); {
	case f.State == Healthy:
	case f.State == Failed:
		f.Leads = leadsTo(failed...)
	case suspended:
		f = found(Waiting, "is suspended").advise("set spec.suspend to false, or see to the queue that should")
	case len(running) > 0:
		f = f.advise("wait: its pods are running")
		unready := filter(running, func(pod Object) bool { return !serving(pod) })
		f.Leads = leadsTo(slices.Concat(unready, readyButUnhealthy(running, now))...)
		if len(filter(running, admitted)) < len(running) {
			f = withRejections(f, job, pods, now)
		}
	case manager != "" && manager != "kubernetes.io/job-controller":
		f = f.advise("spec.managedBy leaves it to %s: see that this runs", manager)
	case last.Reason == "FailedCreate":
		f.Message += "; new pods are refused"
		f = refused(f, job, last.Message)
	default:
		f.Leads = leadsTo(failed...)
		f.Controller = controllerOf(job)
	}
	return f
}
