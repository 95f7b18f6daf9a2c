package legacytoken

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// secretsInUse returns the Secrets that the namespace's pods refer to. The shared cache trims those
// references away and the stock account may not list pods, so it reads through a brief watch of its own.
func secretsInUse(ctx context.Context, env *loop.Env, namespace string) (sets.Set[string], error) {
	var settled signal.Change
	whole := kind.Unstructured(kind.Pod.Source().Resource).Only(kind.Scope{Namespace: namespace})
	pods := loop.Start(env.Cluster, whole, func(loop.Change[*unstructured.Unstructured]) {}, settled.Notify)
	defer pods.Stop()
	for {
		changed := settled.Next()
		err := pods.Err()
		if err == nil {
			break
		}
		if !errors.Is(err, cache.ErrUnsynced) {
			return nil, err
		}
		if !signal.Sleep(ctx, signal.Forever, changed) {
			return nil, ctx.Err()
		}
	}
	names := sets.New[string]()
	for _, obj := range pods.All() {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod); err != nil {
			return nil, err
		}
		names.Insert(secretsOf(&pod.Spec)...)
	}
	return names, nil
}

// secretsOf returns the Secrets through which a token can reach the pod's containers.
func secretsOf(spec *corev1.PodSpec) (names []string) {
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil {
			names = append(names, volume.CSI.NodePublishSecretRef.Name)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, c := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
	}
	return names
}
