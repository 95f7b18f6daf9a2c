package kinds

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Federated is the condition that shows each member's state.
const Federated = "Federated"

// Report is the content of that condition.
type Report struct {
	OK              bool
	Reason, Message string
}

// Condition returns the condition of that type in a status, or nil.
func Condition(status map[string]any, name string) map[string]any {
	conditions := items(status["conditions"])
	if i := slices.IndexFunc(conditions, func(c map[string]any) bool { return c["type"] == name }); i >= 0 {
		return conditions[i]
	}
	return nil
}

// SetReport puts the report among a status's conditions.
func SetReport(status map[string]any, r Report, now time.Time) {
	condition := Condition(status, Federated)
	if condition == nil {
		condition = map[string]any{"type": Federated}
		list, _ := status["conditions"].([]any)
		status["conditions"] = append(list, condition)
	}
	verdict := string(metav1.ConditionFalse)
	if r.OK {
		verdict = string(metav1.ConditionTrue)
	}
	if condition["status"] != verdict {
		condition["lastTransitionTime"] = now.UTC().Format(time.RFC3339)
	}
	condition["status"] = verdict
	condition["reason"] = r.Reason
	condition["message"] = r.Message
}

// DropReport takes the report out of a status.
func DropReport(status map[string]any) {
	if list, ok := status["conditions"].([]any); ok {
		status["conditions"] = slices.DeleteFunc(list, func(item any) bool {
			condition, _ := item.(map[string]any)
			return condition["type"] == Federated
		})
	}
}

// Summary words the state of a copy that is as it should be.
func (k Kind) Summary(c *Object) string {
	switch {
	case slices.Equal(k.pods.wanted, replicaFields.wanted):
		return fmt.Sprintf("%d of %d available", Int(c, "status", "availableReplicas"), Int(c, "spec", "replicas"))
	case k.Division == Budget:
		return fmt.Sprintf("%d replicas within %d-%d", Int(c, "status", "currentReplicas"), Int(c, "spec", "minReplicas"), Int(c, "spec", "maxReplicas"))
	case k.Division == Parts:
		return fmt.Sprintf("%d active, %d succeeded", Int(c, "status", "active"), Int(c, "status", "succeeded"))
	default:
		return "in place"
	}
}
