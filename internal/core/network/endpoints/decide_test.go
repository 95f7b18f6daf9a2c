package endpoints

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestDecideTruncatesAndIgnoresOrder(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{
		IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports:      []corev1.ServicePort{{Name: "a", TargetPort: intstr.FromInt32(1)}, {Name: "b", TargetPort: intstr.FromInt32(2)}},
	}}
	for _, tt := range []struct {
		ready, unready, wantReady, wantUnready int
		wantMark                               string
	}{{999, 1, 999, 1, ""}, {990, 20, 990, 10, "truncated"}, {1001, 5, 1000, 0, "truncated"}} {
		pods := make([]*corev1.Pod, tt.ready+tt.unready)
		for i := range pods {
			pods[i] = &corev1.Pod{Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: fmt.Sprintf("10.0.%d.%d", i/256, i%256)}}}}
			if i >= tt.unready {
				pods[i].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
		}
		e, _ := decide(service, pods, nil)
		s := e.Subsets[0]
		if mark := e.Annotations[corev1.EndpointsOverCapacity]; len(s.Addresses) != tt.wantReady || len(s.NotReadyAddresses) != tt.wantUnready || mark != tt.wantMark {
			t.Errorf("%+v: got %d ready, %d unready, marked %q", tt, len(s.Addresses), len(s.NotReadyAddresses), mark)
		}
		slices.Reverse(pods)
		slices.Reverse(s.Addresses)
		slices.Reverse(s.Ports)
		if _, changed := decide(service, pods, e); changed {
			t.Errorf("%+v: order alone caused a write", tt)
		}
		if shrunk, changed := decide(service, pods[:1], e); !changed || len(shrunk.Annotations) > 0 {
			t.Errorf("%+v: with one pod, changed is %t and annotations are %v", tt, changed, shrunk.Annotations)
		}
	}
}
