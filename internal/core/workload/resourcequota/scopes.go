package resourcequota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/kit"
)

// scopes are what an object must all meet to count towards a quota.
type scopes []corev1.ScopedResourceSelectorRequirement

func scopesOf(q *corev1.ResourceQuota) scopes {
	var all scopes
	for _, name := range q.Spec.Scopes {
		all = append(all, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if q.Spec.ScopeSelector != nil {
		all = append(all, q.Spec.ScopeSelector.MatchExpressions...)
	}
	return all
}

func (all scopes) holdPod(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(all, func(s corev1.ScopedResourceSelectorRequirement) bool { return !podMeets(pod, s) })
}

func (all scopes) holdVolumeClaim(claim *corev1.PersistentVolumeClaim) bool {
	return !slices.ContainsFunc(all, func(s corev1.ScopedResourceSelectorRequirement) bool {
		return s.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass ||
			!slices.ContainsFunc(attributeClasses(claim), func(class string) bool { return classMeets(class, s) })
	})
}

func podMeets(pod *corev1.Pod, s corev1.ScopedResourceSelectorRequirement) bool {
	switch s.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return classMeets(pod.Spec.PriorityClassName, s)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return looksAcrossNamespaces(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}))
	default:
		return false
	}
}

// classMeets takes "" for having no class.
func classMeets(class string, s corev1.ScopedResourceSelectorRequirement) bool {
	listed := class != "" && slices.Contains(s.Values, class)
	switch s.Operator {
	case corev1.ScopeSelectorOpIn:
		return listed
	case corev1.ScopeSelectorOpNotIn:
		return !listed
	case corev1.ScopeSelectorOpExists:
		return class != ""
	default:
		return class == ""
	}
}

// attributeClasses returns the class that a claim asks for, has and is moving to, or just "" if there is none.
func attributeClasses(claim *corev1.PersistentVolumeClaim) []string {
	classes := kit.Filter([]string{
		ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	}, func(class string) bool { return class != "" })
	if len(classes) == 0 {
		return []string{""}
	}
	return classes
}

func looksAcrossNamespaces(affinity corev1.Affinity) bool {
	near, apart := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, apart.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil })
}
