package kinds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// PodOf returns a workload's template as a pod in its namespace. Treat it as a Draft.
func (k Kind) PodOf(workload *Object) *Object {
	value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, k.podSpec[:len(k.podSpec)-1]...)
	fields, _ := value.(map[string]any)
	pod := Draft(&Object{Object: fields})
	pod.SetNamespace(workload.GetNamespace())
	return pod
}

// UsedBy returns a test for whether a pod needs the object, or is fronted or guarded by it. It is nil if a pod does
// not show that, so that any pod may.
func UsedBy(obj *Object) func(pod *Object) bool {
	switch obj.GroupVersionKind().GroupKind().String() {
	case "ConfigMap":
		return namedBy(obj, ConfigMaps)
	case "Secret":
		return namedBy(obj, Secrets)
	case "ServiceAccount":
		return namedBy(obj, ServiceAccounts)
	case "PersistentVolumeClaim":
		return mountedBy(obj)
	case "Service":
		if required, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "selector"); len(required) > 0 {
			return selectedBy(obj, labels.ValidatedSetSelector(required))
		}
	case "NetworkPolicy.networking.k8s.io":
		return selectedBy(obj, selectorAt(obj, "spec", "podSelector"))
	case "PodDisruptionBudget.policy":
		return selectedBy(obj, selectorAt(obj, "spec", "selector"))
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return func(pod *Object) bool { return binds(obj, pod) }
	}
	return nil
}

// ReachesOut reports whether pods of other namespaces may use the object.
func ReachesOut(obj *Object) bool { return obj.GetNamespace() == "" || obj.GetKind() == "RoleBinding" }

// Callees returns the namespaces of the Services to which the object has an API server send requests. Those fail once
// the Service's pods have gone.
func Callees(obj *Object) (namespaces []string) {
	switch obj.GroupVersionKind().GroupKind().String() {
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io", "MutatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range listAt(obj, "webhooks") {
			namespaces = append(namespaces, Text(&Object{Object: webhook}, "clientConfig", "service", "namespace"))
		}
	case "APIService.apiregistration.k8s.io":
		namespaces = append(namespaces, Text(obj, "spec", "service", "namespace"))
	}
	return slices.DeleteFunc(namespaces, func(name string) bool { return name == "" })
}

func namedBy(obj *Object, resource string) func(*Object) bool {
	pods := Kind{podSpec: []string{"spec"}}
	return func(pod *Object) bool {
		return pod.GetNamespace() == obj.GetNamespace() && slices.Contains(pods.Dependencies(pod), resource+"/"+obj.GetName())
	}
}

func mountedBy(claim *Object) func(*Object) bool {
	return func(pod *Object) bool {
		return pod.GetNamespace() == claim.GetNamespace() && slices.ContainsFunc(listAt(pod, "spec", "volumes"), func(volume map[string]any) bool {
			return Text(&Object{Object: volume}, "persistentVolumeClaim", "claimName") == claim.GetName()
		})
	}
}

func selectedBy(obj *Object, selector labels.Selector) func(*Object) bool {
	return func(pod *Object) bool {
		return pod.GetNamespace() == obj.GetNamespace() && selector.Matches(labels.Set(pod.GetLabels()))
	}
}

// selectorAt takes a selector that is absent or cannot be read for one that matches every pod.
func selectorAt(obj *Object, path ...string) labels.Selector {
	var spec metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(obj.Object, path...)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return labels.Everything()
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return labels.Everything()
	}
	return selector
}

func listAt(obj *Object, path ...string) []map[string]any {
	list, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return items(list)
}

// binds reports whether a subject of the binding is the pod's account, or a group of it.
func binds(binding, pod *Object) bool {
	namespace, account := pod.GetNamespace(), cmp.Or(Text(pod, "spec", "serviceAccountName"), "default")
	return slices.ContainsFunc(listAt(binding, "subjects"), func(fields map[string]any) bool {
		subject := &Object{Object: fields}
		switch name := Text(subject, "name"); Text(subject, "kind") {
		case rbacv1.ServiceAccountKind:
			return name == account && cmp.Or(Text(subject, "namespace"), binding.GetNamespace()) == namespace
		case rbacv1.UserKind:
			return name == "system:serviceaccount:"+namespace+":"+account
		default:
			return slices.Contains([]string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace}, name)
		}
	})
}

// Certifies reports whether an Ingress names the Secret for TLS.
func Certifies(secret string, ingress *Object) bool {
	return slices.ContainsFunc(listAt(ingress, "spec", "tls"), func(tls map[string]any) bool { return tls["secretName"] == secret })
}

// PodEnded reports whether a pod's containers have stopped for good.
func PodEnded(pod *Object) bool {
	phase := corev1.PodPhase(Text(pod, "status", "phase"))
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// MadeBy reports whether the pod comes from the workload of that kind and name in its namespace. It goes by names, since
// the workload, and what is between the two, may have been deleted.
func MadeBy(kind, name string, pod *Object) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return false
	}
	suffix, derived := strings.CutPrefix(owner.Name, name+"-")
	switch kind {
	case "Deployment":
		return owner.Kind == "ReplicaSet" && derived && suffix == pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]
	case "CronJob":
		_, err := strconv.ParseUint(suffix, 10, 64)
		return owner.Kind == "Job" && derived && err == nil
	}
	return owner.Kind == kind && owner.Name == name
}

// Works reports whether the copy of an object that makes no pods itself says that it is at work, as those of operators do.
func Works(c *Object) bool {
	status, _ := c.Object["status"].(map[string]any)
	for _, name := range []string{"Ready", "Available"} {
		if condition := Condition(status, name); condition != nil {
			return condition["status"] == string(metav1.ConditionTrue)
		}
	}
	return max(Int(c, "status", "readyReplicas"), Int(c, "status", "availableReplicas")) >= max(1, Int(c, "spec", "replicas"))
}

// MayOwnClaims reports whether deleting the object might take claims along: it is a StatefulSet that makes some, or of a custom kind.
func MayOwnClaims(obj *Object) bool {
	group := obj.GroupVersionKind().Group
	custom := strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
	return obj.GetNamespace() != "" && (custom || len(listAt(obj, "spec", "volumeClaimTemplates")) > 0)
}

// HasAddress reports whether a Service has been given a load balancer.
func HasAddress(service *Object) bool {
	return len(listAt(service, "status", "loadBalancer", "ingress")) > 0
}
