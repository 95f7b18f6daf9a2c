package kinds

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a rollout in stages writes.
const (
	// StagesAnnotation holds the state of a hub object's rollouts.
	StagesAnnotation = "flyball.io/stages"
	// VersionAnnotation says which of its original's versions a copy has.
	VersionAnnotation = "flyball.io/version"
	// RestartAnnotation, on a copy's pod template, changes with the pods' ConfigMaps and Secrets.
	RestartAnnotation = "flyball.io/config-version"
)

// Staged reports whether the edits of a resource go in stages. Jobs run once, limits are a matter of scale, and a right is
// never withdrawn slowly.
func Staged(resource string) bool {
	k := For(resource)
	switch resource {
	case Namespaces, ServiceAccounts, Jobs, CronJobs, Autoscalers, DisruptionBudgets:
		return false
	}
	return !k.grants && !k.data
}

// Updated reports whether a workload's status shows every pod replaced that its strategy replaces by itself.
func Updated(c *Object) bool {
	if Text(c, "spec", "updateStrategy", "type") == string(appsv1.OnDeleteStatefulSetStrategyType) {
		return true
	}
	if partition := Int(c, "spec", "updateStrategy", "rollingUpdate", "partition"); partition > 0 {
		return Int(c, "status", "updatedReplicas") >= Int(c, "spec", "replicas")-partition
	}
	return !hasOldPods(c)
}

// Unready reports whether the copy of an object that makes no pods itself says that it has yet to act on its spec, or is not at work.
func Unready(c *Object) bool {
	status, _ := c.Object["status"].(map[string]any)
	if observed := Int(c, "status", "observedGeneration"); observed > 0 && observed < c.GetGeneration() {
		return true
	}
	for _, name := range []string{"Ready", "Available"} {
		if condition := Condition(status, name); condition != nil {
			observed, said := condition["observedGeneration"].(int64)
			return condition["status"] != string(metav1.ConditionTrue) || (said && observed < c.GetGeneration())
		}
	}
	return false
}

// StalledSince returns when a Deployment passed its progress deadline, or the zero time.
func StalledSince(c *Object) time.Time {
	status, _ := c.Object["status"].(map[string]any)
	condition := Condition(status, string(appsv1.DeploymentProgressing))
	if condition["reason"] != deadlineExceeded {
		return time.Time{}
	}
	text, _ := condition["lastUpdateTime"].(string)
	since, _ := time.Parse(time.RFC3339, text) // The API server has checked it.
	return since
}

// AsWaiting returns a copy whose status shows that it has no pod of its original's present spec. It reports false for a kind that cannot.
func AsWaiting(c *Object) (*Object, bool) {
	status := map[string]any{}
	if old, ok := c.Object["status"].(map[string]any); ok {
		maps.Copy(status, old)
	}
	switch c.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		delete(status, "updatedReplicas")
	case "StatefulSet.apps":
		delete(status, "updatedReplicas")
		status["updateRevision"] = "waiting"
	case "DaemonSet.apps":
		delete(status, "updatedNumberScheduled")
	default:
		return c, false
	}
	waiting := Draft(c)
	waiting.Object["status"] = status
	return waiting, true
}

// haltedCondition is the Progressing condition of a Deployment whose stages have halted. Its reason is the one that tools give up on.
func haltedCondition(why string) appsv1.DeploymentCondition {
	return appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: deadlineExceeded, Message: "The stages have halted: " + why}
}
