package statefulset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// stateOf reads pods from ordinal 0 up: "-" for none, or else the revision, "old" or "new", followed by
// "?" if never ready, "!" if no longer ready, "~" if terminating or "x" if failed.
func stateOf(spec appsv1.StatefulSetSpec, words string) setState {
	set, now := &appsv1.StatefulSet{Spec: spec}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	set.Spec.Replicas = new(int32(3))
	var pods []*corev1.Pod
	for ordinal, word := range strings.Fields(words) {
		if word == "-" {
			continue
		}
		pod := newPod(set, ordinal, &spec.Template, word[:3])
		pod.Status = corev1.PodStatus{StartTime: &metav1.Time{Time: now.Add(-time.Hour)}, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		switch ready := &pod.Status.Conditions[0]; word[3:] {
		case "?":
			ready.Status, ready.LastTransitionTime = corev1.ConditionFalse, *pod.Status.StartTime
		case "!":
			ready.Status, ready.LastTransitionTime = corev1.ConditionFalse, metav1.NewTime(now)
		case "~":
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		case "x":
			pod.Status.Phase = corev1.PodFailed
		}
		pods = append(pods, pod)
	}
	return newSetState(set, pods, "old", "new", now)
}

func TestDecide(t *testing.T) {
	type spec = appsv1.StatefulSetSpec
	rolling := func(policy appsv1.PodManagementPolicyType, partition int32, unavailable string) spec {
		limits := &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition, MaxUnavailable: new(intstr.Parse(unavailable))}
		return spec{PodManagementPolicy: policy, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: limits}}
	}
	const parallel = appsv1.ParallelPodManagement
	onDelete := spec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}}
	recreate := spec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.RecreateStatefulSetStrategyType}}
	for _, tt := range []struct {
		name       string
		spec       spec
		replace    bool
		pods, want string
	}{
		{"creates the lowest", spec{}, false, "new", "[1] []"},
		{"waits for an unready pod", spec{}, false, "old?", "[] []"},
		{"replaces a failed pod", spec{}, false, "newx new new", "[] [0]"},
		{"shrinks from the top before updating", spec{}, false, "old old old old old", "[] [4]"},
		{"waits for a terminating surplus pod", spec{}, false, "new new new new new~", "[] []"},
		{"halts at several unhealthy surplus pods", spec{}, false, "new new new new! new!", "[] []"},
		{"updates from the top", spec{}, false, "old old new", "[] [1]"},
		{"stops at the partition", rolling("", 2, "1"), false, "old old new", "[] []"},
		{"in parallel does all at once", spec{PodManagementPolicy: parallel}, false, "- new? - new new", "[0 2] [4 3]"},
		{"maxUnavailable rounds down", rolling(parallel, 0, "90%"), false, "old old old", "[] [2 1]"},
		{"a terminating pod counts as unavailable", rolling(parallel, 0, "2"), false, "old old old~", "[] [1]"},
		{"an unavailable old pod costs nothing", rolling(parallel, 0, "1"), false, "old! old new?", "[] [0]"},
		{"without maxUnavailable the top holds the rest", spec{PodManagementPolicy: parallel}, false, "old! old new?", "[] []"},
		{"OnDelete deletes nothing", onDelete, true, "old? old old", "[] []"},
		{"Recreate creates nothing until the old pods are gone", recreate, false, "- old old~", "[] [1]"},
		{"replaces a stuck pod", spec{}, true, "old?", "[] [0]"},
		{"but not one that was ready once", spec{}, true, "old!", "[] []"},
		{"nor one that would come back the same", rolling("", 1, "1"), true, "old?", "[] []"},
	} {
		p := decide(stateOf(tt.spec, tt.pods), tt.replace)
		if got := fmt.Sprint(p.Create, p.Delete); got != tt.want {
			t.Errorf("%s: creates and deletes %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestCurrentRevisionAdvancesOnceAllAreUpdatedAndReady(t *testing.T) {
	for pods, want := range map[string]string{"old new new": "old", "new? new new": "old", "new new new old": "old", "new new new": "new"} {
		if status, _ := report(stateOf(appsv1.StatefulSetSpec{}, pods), 0); status.CurrentRevision != want {
			t.Errorf("%s: current revision %s, want %s", pods, status.CurrentRevision, want)
		}
	}
}

func TestClaimsOfOthersAreNotTaken(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "set"}}
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web-0", UID: "pod"}}
	for want, ref := range map[string]metav1.OwnerReference{
		"[other set] false": {UID: "other"},
		"[other] true":      {UID: "other", Controller: new(true)},
		"[earlier] false":   {UID: "earlier", APIVersion: "v1", Kind: "Pod", Name: "web-0"},
		"[set] false":       {UID: "pod"},
	} {
		owners, conflict := claimOwners(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{ref}}}, set, pod, false)
		var uids []types.UID
		for _, owner := range owners {
			uids = append(uids, owner.UID)
		}
		if got := fmt.Sprint(uids, conflict); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
