package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/internal/cli/fleet"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/kit"
)

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// choice says whose logs are wanted: those of the pods that a selector matches, or of an object.
type choice struct {
	namespace, selector    string
	word, name             string
	container              string
	allPods, allContainers bool
}

// container is one whose log is wanted.
type container struct{ pod, name string }

// containers returns none, and no error, for a member that lacks the object.
func (ch choice) containers(ctx context.Context, c *fleet.Client) (containers []container, _ error) {
	pods, err := ch.pods(ctx, c)
	if err != nil {
		return nil, client.IgnoreGone(err)
	}
	for _, pod := range pods {
		for _, name := range ch.containersOf(&pod) {
			containers = append(containers, container{pod.Name, name})
		}
	}
	return containers, nil
}

func (ch choice) containersOf(pod *corev1.Pod) (names []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, c.Name)
	}
	for _, c := range pod.Spec.EphemeralContainers {
		names = append(names, c.Name)
	}
	switch preferred := pod.Annotations[defaultContainerAnnotation]; {
	case ch.allContainers:
		return names
	case ch.container != "":
		return []string{ch.container}
	case slices.Contains(names, preferred):
		return []string{preferred}
	case len(pod.Spec.Containers) > 0:
		return []string{pod.Spec.Containers[0].Name}
	}
	return nil
}

func (ch choice) pods(ctx context.Context, c *fleet.Client) ([]corev1.Pod, error) {
	if ch.selector != "" {
		return ch.list(ctx, c, ch.selector)
	}
	mappings, err := c.Resolve(ctx, ch.word)
	if err != nil {
		return nil, err
	}
	if len(mappings) != 1 {
		return nil, fmt.Errorf("%s stands for several types", ch.word)
	}
	request := c.Get(mappings[0].Resource, ch.namespace).Name(ch.name)
	if mappings[0].Resource == fleet.Core("pods") {
		var pod corev1.Pod
		err := fleet.Read(ctx, request, &pod)
		return []corev1.Pod{pod}, err
	}
	var owner map[string]any
	if err := fleet.Read(ctx, request, &owner); err != nil {
		return nil, err
	}
	selector, err := selectorOf(owner)
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", ch.word, ch.name, err)
	}
	pods, err := ch.list(ctx, c, selector.String())
	if ch.allPods || len(pods) == 0 {
		return pods, err
	}
	return []corev1.Pod{slices.MinFunc(pods, byUse)}, nil
}

func (ch choice) list(ctx context.Context, c *fleet.Client, selector string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := fleet.Read(ctx, c.Get(fleet.Core("pods"), ch.namespace).Param("labelSelector", selector), &pods)
	return pods.Items, err
}

// selectorOf reads spec.selector, which is a plain map in a Service or a ReplicationController.
func selectorOf(obj map[string]any) (labels.Selector, error) {
	if set, _, err := unstructured.NestedStringMap(obj, "spec", "selector"); err == nil && len(set) > 0 {
		return labels.ValidatedSelectorFromSet(set)
	}
	fields, _, _ := unstructured.NestedMap(obj, "spec", "selector")
	var selector metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector); err != nil {
		return nil, err
	}
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil, errors.New("it selects no pods")
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

// byUse puts first the pod whose log is likeliest to be wanted: a ready one, then one that has started, and of those the oldest.
func byUse(a, b corev1.Pod) int {
	rank := func(pod *corev1.Pod) int {
		switch {
		case kit.PodReady(pod) && pod.DeletionTimestamp == nil:
			return 0
		case pod.Status.Phase == corev1.PodRunning:
			return 1
		case pod.Status.Phase != corev1.PodPending:
			return 2
		}
		return 3
	}
	return cmp.Or(cmp.Compare(rank(&a), rank(&b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}
