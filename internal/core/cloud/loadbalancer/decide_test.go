package loadbalancer

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestHostChanged(t *testing.T) {
	host, doomed := &corev1.Node{}, &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: scaleDownTaint}}}}
	for _, tt := range []struct {
		name      string
		old, node *corev1.Node
		want      bool
	}{
		{"a new Node", nil, host, true},
		{"a deleted one", host, nil, true},
		{"one that is being deleted", host, &corev1.Node{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, true},
		{"one that the autoscaler is removing", host, doomed, true},
		{"and then removes", doomed, nil, false},
		{"one that gains its provider ID", host, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "a://b"}}, true},
		{"or an address", host, &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{}}}}, true},
		{"a cordoned one", host, &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}, false},
	} {
		if got := hostChanged(tt.old, tt.node); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}
