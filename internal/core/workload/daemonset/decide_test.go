package daemonset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// stateOf reads nodes a, b, c, parted by "|". A word is a taint's effect, "gone", or a pod: its revision, "old" or
// "new", followed by "?" if unready, "~" if terminating or "x" if failed. Pods are named for their node and place.
func stateOf(surge, unavailable, layout string) setState {
	ds := &appsv1.DaemonSet{}
	ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{
		Type:          appsv1.RollingUpdateDaemonSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))},
	}
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i, words := range strings.Split(layout, "|") {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: string('a' + rune(i))}}
		node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
		if !strings.Contains(words, "gone") {
			nodes = append(nodes, node)
		}
		for j, word := range strings.Fields(words) {
			if word[:3] != "old" && word[:3] != "new" {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "k", Effect: corev1.TaintEffect(word)})
				continue
			}
			pod := newPod(ds, word[:3], node.Name)
			pod.Name = fmt.Sprint(node.Name, j)
			switch word[3:] {
			case "":
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			case "~":
				pod.DeletionTimestamp = &metav1.Time{}
			case "x":
				pod.Status.Phase = corev1.PodFailed
			}
			pods = append(pods, pod)
		}
	}
	return newSetState(ds, placementOf(ds, nil), nodes, pods, []string{"new"}, time.Time{})
}

func TestDecide(t *testing.T) {
	names := func(pods []*corev1.Pod) (names []string) {
		for _, pod := range pods {
			names = append(names, pod.Name)
		}
		return names
	}
	for _, tt := range []struct{ name, surge, unavailable, layout, want string }{
		{"fills the nodes that fit", "0", "1", "| new | NoSchedule | PreferNoSchedule", "[a d] [] []"},
		{"only NoExecute removes a pod", "0", "1", "new NoSchedule | new NoExecute", "[] [b0] []"},
		{"the oldest duplicate stays", "0", "1", "new new new", "[] [a1 a2] []"},
		{"a failed or terminating pod goes before another comes", "0", "1", "newx | new~", "[] [] [a0]"},
		{"a pod pinned to a missing node goes", "0", "1", "new? gone", "[] [a0] []"},
		{"maxUnavailable rounds up", "0", "34%", "old | old | old", "[] [a0 b0] []"},
		{"unavailable nodes use up the allowance", "0", "2", "old | new? | old?", "[] [c0] []"},
		{"surge starts the new pod first", "2", "0", "old new? | old | old", "[b] [] []"},
		{"and stops the old once that is available", "1", "0", "old new | old", "[b] [a0] []"},
		{"an unready old pod needs no allowance", "1", "0", "old new? | old?", "[b] [] []"},
		{"a failed new pod uses the allowance", "1", "0", "old newx | old", "[] [] [a1]"},
	} {
		p := decide(stateOf(tt.surge, tt.unavailable, tt.layout))
		if got := fmt.Sprint(p.Create, names(p.Delete), names(p.Finished)); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestAPodOfTheTemplatesGenerationIsUpdatedWhateverItsHash(t *testing.T) {
	state := stateOf("0", "1", "old")
	state.ds.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}
	if state.updated(state.nodes[0].pods[0]) || !state.updated(newPod(state.ds, "old", "a")) {
		t.Error("the generation does not decide")
	}
}
