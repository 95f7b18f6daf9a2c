package kinds

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Covers reports whether a disruption budget selects the pods of a workload.
func (k Kind) Covers(budget, workload *Object) bool {
	fields, found, _ := unstructured.NestedMap(budget.Object, "spec", "selector")
	var spec metav1.LabelSelector
	if !found || !k.Serves() || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	podLabels, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
	return err == nil && selector.Matches(labels.Set(podLabels))
}

// ShareBudget changes one member's copy of a budget over divided replicas, so that it counts the pods of all members.
// others are the other members' copies, with nil for one that cannot be seen. A percentage fits any share as it is.
func ShareBudget(c *Object, others []*Object) {
	var healthy, unhealthy int64
	unknown := false
	for _, other := range others {
		unknown = unknown || other == nil
		healthy += Int(other, "status", "currentHealthy")
		unhealthy += max(0, Int(other, "status", "expectedPods")-Int(other, "status", "currentHealthy"))
	}
	if n, isNumber, _ := unstructured.NestedInt64(c.Object, "spec", "minAvailable"); isNumber {
		SetSpec(c, "minAvailable", max(0, n-healthy))
	}
	if n, isNumber, _ := unstructured.NestedInt64(c.Object, "spec", "maxUnavailable"); isNumber {
		if unknown {
			n = 0
		}
		SetSpec(c, "maxUnavailable", max(0, n-unhealthy))
	}
}

// KeepBudget gives a copy the numbers that the member has now.
func KeepBudget(c, have *Object) {
	for _, field := range []string{"minAvailable", "maxUnavailable"} {
		_, wanted, _ := unstructured.NestedInt64(c.Object, "spec", field)
		if n, isNumber, _ := unstructured.NestedInt64(have.Object, "spec", field); isNumber && wanted {
			SetSpec(c, field, n)
		}
	}
}

func mergeDisruptionBudget(hub *policyv1.PodDisruptionBudget, parts []part[policyv1.PodDisruptionBudget], m Members) {
	s := policyv1.PodDisruptionBudgetStatus{}
	if m.Record.Each {
		s = tightestBudget(m)
	} else if len(parts) > 0 {
		s = sharedBudget(hub.Spec, parts)
	}
	s.ObservedGeneration = m.generation()
	s.Conditions = hub.Status.Conditions
	hub.Status = s
	if s.ObservedGeneration == 0 {
		return
	}
	allowed := metav1.Condition{Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason}
	if s.DisruptionsAllowed > 0 {
		allowed = metav1.Condition{Status: metav1.ConditionTrue, Reason: policyv1.SufficientPodsReason}
	}
	for _, p := range parts {
		if c := meta.FindStatusCondition(p.copy.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason {
			allowed = metav1.Condition{Status: metav1.ConditionFalse, Reason: c.Reason, Message: p.member + ": " + c.Message}
			break
		}
	}
	allowed.Type = policyv1.DisruptionAllowedCondition
	allowed.ObservedGeneration = s.ObservedGeneration
	allowed.LastTransitionTime = metav1.NewTime(m.Now)
	meta.SetStatusCondition(&hub.Status.Conditions, allowed)
}

// tightestBudget returns the figures of the member that allows the fewest disruptions.
func tightestBudget(m Members) (s policyv1.PodDisruptionBudgetStatus) {
	for i, c := range m.counted() {
		figure := func(field string) int32 { return int32(Int(c, "status", field)) }
		if i == 0 || figure("disruptionsAllowed") < s.DisruptionsAllowed {
			s = policyv1.PodDisruptionBudgetStatus{
				DisruptionsAllowed: figure("disruptionsAllowed"), CurrentHealthy: figure("currentHealthy"),
				DesiredHealthy: figure("desiredHealthy"), ExpectedPods: figure("expectedPods"),
			}
		}
	}
	return s
}

// sharedBudget returns the figures of all members together.
func sharedBudget(spec policyv1.PodDisruptionBudgetSpec, parts []part[policyv1.PodDisruptionBudget]) (s policyv1.PodDisruptionBudgetStatus) {
	for _, p := range parts {
		s.CurrentHealthy += p.copy.Status.CurrentHealthy
		s.DesiredHealthy += p.copy.Status.DesiredHealthy
		s.ExpectedPods += p.copy.Status.ExpectedPods
	}
	if n := spec.MinAvailable; n != nil && n.Type == intstr.Int {
		s.DesiredHealthy = n.IntVal
	}
	if n := spec.MaxUnavailable; n != nil && n.Type == intstr.Int {
		s.DesiredHealthy = max(0, s.ExpectedPods-n.IntVal)
	}
	s.DisruptionsAllowed = max(0, s.CurrentHealthy-s.DesiredHealthy)
	return s
}
