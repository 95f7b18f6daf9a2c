package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// resolve goes by group and kind alone, so a reference outlives the version that it names.
func (c *controller) resolve(ref autoscalingv2.CrossVersionObjectReference) (discovery.API, error) {
	gv, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		return discovery.API{}, fmt.Errorf("read apiVersion: %w", err)
	}
	api, served := c.env.Discovery.Latest().Kind(gv.WithKind(ref.Kind).GroupKind())
	if !served {
		return api, fmt.Errorf("the cluster serves no kind %q in group %q", ref.Kind, gv.Group)
	}
	return api, nil
}

func (c *controller) getScale(ctx context.Context, hpa *autoscalingv2.HorizontalPodAutoscaler) (scales client.Updater[*autoscalingv1.Scale], scale *autoscalingv1.Scale, err error) {
	api, err := c.resolve(hpa.Spec.ScaleTargetRef)
	switch {
	case err != nil:
	case !api.Namespaced || !slices.Contains(api.Subresources, "scale"):
		err = fmt.Errorf("%s have no scale subresource in a namespace", api.Resource)
	case c.env.Exclude.Has(api.Resource):
		err = fmt.Errorf("flyball's configuration excludes %s", api.Resource)
	default:
		scales = client.Updating(c.env.Client, kind.Scale(api.Resource))
		scale, err = scales.Get(ctx, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name)
	}
	return scales, scale, err
}

// podsOf returns the target's pods in a stable order, unless they cannot be told or another autoscaler scales them too.
func (c *controller) podsOf(key loop.Key, scale *autoscalingv1.Scale) (labels.Selector, []*corev1.Pod, *warning) {
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil || selector.Empty() {
		c.selectors.Delete(key.Namespace, key.Name)
		return nil, nil, &warning{"InvalidSelector", fmt.Sprintf("the target's scale has no usable selector: %q", scale.Status.Selector)}
	}
	c.selectors.Set(key.Namespace, key.Name, selector)
	pods := c.pods.Select(key.Namespace, selector)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if names := c.selectors.Match(key.Namespace, pod.Labels); len(names) > 1 {
			slices.Sort(names)
			return nil, nil, &warning{"AmbiguousSelector", fmt.Sprintf("the autoscalers %q scale the same pods", names)}
		}
	}
	return selector, pods, nil
}
