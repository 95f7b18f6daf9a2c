package manifest

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/cloud/nodeinit"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// tolerations admit the pods to control-plane nodes, without which a small cluster has no second node for them.
// They also let the controller that initialises Nodes run on a Node that is not yet initialised.
func (d Deployment) tolerations() []corev1.Toleration {
	tolerations := []corev1.Toleration{
		{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
	}
	if slices.ContainsFunc(d.Slice.Controllers, func(c loop.Controller) bool { return c.Name == nodeinit.Name }) {
		tolerations = append(tolerations, corev1.Toleration{
			Key: cloudapi.TaintExternalCloudProvider, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	return append(tolerations, d.Values.Tolerations...)
}

// spread forbids one node to have every replica while the cluster has another.
//
// Each revision is counted alone. Old pods would otherwise steer both new ones to the same node, or leave a
// rollout's extra pod no place. A node that is cordoned or down still counts, so a replica waits for it: nothing
// would move that replica away from the other later.
func (d Deployment) spread() []corev1.TopologySpreadConstraint {
	constraints := slices.Clone(d.Values.TopologySpreadConstraints)
	if len(constraints) == 0 {
		constraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: max(1, d.replicas()-1), TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule},
		}
	}
	for i := range constraints {
		if c := &constraints[i]; c.LabelSelector == nil {
			c.LabelSelector = d.selector()
			c.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
		}
	}
	return constraints
}

// affinity prefers a node for each replica. A second spread constraint would not do: `kubectl apply` merges
// constraints that have the same topology key.
func (d Deployment) affinity() *corev1.Affinity {
	affinity := ptr.Deref(d.Values.Affinity, corev1.Affinity{})
	if given(affinity.PodAntiAffinity) == nil {
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100,
			PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey: corev1.LabelHostname, LabelSelector: d.selector(), MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
			},
		}}}
	}
	return &affinity
}

// budget lets drains take one replica at a time. Neither a lone replica nor an unready one holds a drain up.
func (d Deployment) budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
		ObjectMeta: d.meta(),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   d.selector(),
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// quota admits the pods on a cluster that allows their priority class only where a quota covers it.
// It limits nothing. A limit would refuse pods on a stale count, which only this slice might be able to correct.
func (d Deployment) quota() *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ResourceQuota"},
		ObjectMeta: d.meta(),
		Spec: corev1.ResourceQuotaSpec{ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
			ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{d.Values.priorityClass()},
		}}}},
	}
}
