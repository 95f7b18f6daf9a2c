package kinds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Dependencies returns what a workload's pods name, sorted, as "secrets/NAME".
func (k Kind) Dependencies(obj *Object) []string {
	if k.podSpec == nil {
		return nil
	}
	var spec corev1.PodSpec
	fields, _, _ := unstructured.NestedMap(obj.Object, k.podSpec...)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return nil
	}
	found := needs{}
	if spec.ServiceAccountName != "default" {
		found.add(ServiceAccounts, spec.ServiceAccountName)
	}
	for _, ref := range spec.ImagePullSecrets {
		found.add(Secrets, ref.Name)
	}
	for _, v := range spec.Volumes {
		found.addVolume(v)
	}
	for _, c := range append(spec.InitContainers, spec.Containers...) {
		found.addContainer(c)
	}
	return sets.List(sets.Set[string](found))
}

type needs sets.Set[string]

func (n needs) add(resource, name string) {
	if name != "" {
		n[resource+"/"+name] = sets.Empty{}
	}
}

func (n needs) addVolume(v corev1.Volume) {
	switch {
	case v.ConfigMap != nil:
		n.add(ConfigMaps, v.ConfigMap.Name)
	case v.Secret != nil:
		n.add(Secrets, v.Secret.SecretName)
	case v.CSI != nil && v.CSI.NodePublishSecretRef != nil:
		n.add(Secrets, v.CSI.NodePublishSecretRef.Name)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.ConfigMap != nil {
				n.add(ConfigMaps, source.ConfigMap.Name)
			}
			if source.Secret != nil {
				n.add(Secrets, source.Secret.Name)
			}
		}
	}
}

func (n needs) addContainer(c corev1.Container) {
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			n.add(ConfigMaps, from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			n.add(Secrets, from.SecretRef.Name)
		}
	}
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			n.add(ConfigMaps, from.ConfigMapKeyRef.Name)
		} else if from != nil && from.SecretKeyRef != nil {
			n.add(Secrets, from.SecretKeyRef.Name)
		}
	}
}
