package kit

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// ReplicaSetActive reports whether the set asks for any pods, as in Filter(sets, ReplicaSetActive).
func ReplicaSetActive(rs *appsv1.ReplicaSet) bool { return rs != nil && size(rs) > 0 }

func size(rs *appsv1.ReplicaSet) int32 { return ptr.Deref(rs.Spec.Replicas, 1) }

// OlderFirst orders ReplicaSets, ReplicationControllers or any other objects by age and then by name, as
// in slices.SortFunc(sets, OlderFirst).
func OlderFirst[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// LargerOlderFirst orders ReplicaSets by the pods that they ask for, and those of one size oldest first.
func LargerOlderFirst(a, b *appsv1.ReplicaSet) int {
	return cmp.Or(cmp.Compare(size(b), size(a)), OlderFirst(a, b))
}

// LargerNewerFirst orders ReplicaSets by the pods that they ask for, and those of one size newest first.
func LargerNewerFirst(a, b *appsv1.ReplicaSet) int {
	return cmp.Or(cmp.Compare(size(b), size(a)), OlderFirst(b, a))
}
