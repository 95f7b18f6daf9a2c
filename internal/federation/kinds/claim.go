package kinds

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/component-helpers/storage/volume"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// The fields of a claim's spec that the hub may fill in.
const (
	claimClass  = "storageClassName"
	claimVolume = "volumeName"
)

// claimAllocations includes the fields that are absent, so that every claim's record has an answer.
func claimAllocations(claim *Object) []Allocation {
	spec, _ := claim.Object["spec"].(map[string]any)
	return []Allocation{allocation(spec, claimClass, "f:spec"), allocation(spec, claimVolume, "f:spec")}
}

func stripClaim(c *Object, record placement.Record) { dropAllocated(claimAllocations(c), record) }

// HasHubVolume reports whether the hub has bound a volume to the claim, or has asked for one.
func HasHubVolume(claim metav1.Object) bool {
	annotations := claim.GetAnnotations()
	return annotations[volume.AnnBindCompleted] != "" || annotations[volume.AnnStorageProvisioner] != ""
}

// Bound reports whether a member's claim, which may be nil, has its volume.
func Bound(claim *Object) bool { return Text(claim, "status", "phase") == string(corev1.ClaimBound) }

// Claims returns the names of the claims that a workload's pods mount.
func (k Kind) Claims(obj *Object) (names []string) {
	if k.podSpec == nil {
		return nil
	}
	spec, _, _ := unstructured.NestedFieldNoCopy(obj.Object, k.podSpec...)
	fields, _ := spec.(map[string]any)
	for _, v := range items(fields["volumes"]) {
		if name := Text(&Object{Object: v}, "persistentVolumeClaim", "claimName"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// mergeClaim calls a claim bound once each member's is, with the least capacity among them. An idle member is not
// waited for, since its class may make a volume only for a pod.
func mergeClaim(hub *corev1.PersistentVolumeClaim, parts []part[corev1.PersistentVolumeClaim], m Members) {
	if HasHubVolume(hub) {
		return // The status is the hub's binder's.
	}
	copies := map[string]corev1.PersistentVolumeClaimStatus{}
	for _, p := range parts {
		copies[p.member] = p.copy.Status
	}
	var bound corev1.PersistentVolumeClaimStatus
	pending := false
	for _, name := range m.countedNames() {
		switch s := copies[name]; {
		case s.Phase == corev1.ClaimLost:
			hub.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost}
			return
		case s.Phase != corev1.ClaimBound:
			pending = pending || !m.Idle.Has(name)
		case bound.Phase == "" || s.Capacity.Storage().Cmp(*bound.Capacity.Storage()) < 0:
			bound = corev1.PersistentVolumeClaimStatus{Phase: s.Phase, AccessModes: s.AccessModes, Capacity: s.Capacity}
		}
	}
	hub.Status = bound
	if pending || bound.Phase == "" {
		hub.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	}
}
