package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/federation/placement"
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

// ReadReport cuts a hub object's report into each member's line and what concerns none of them.
func ReadReport(hub *Object, record placement.Record) (lines map[string]string, general string) {
	status, _ := hub.Object["status"].(map[string]any)
	message, _ := Condition(status, Federated)["message"].(string)
	lines = map[string]string{}
	var member string
	var rest []string
	for part := range strings.SplitSeq(cmp.Or(message, hub.GetAnnotations()[MembersAnnotation]), "; ") {
		name, line, _ := strings.Cut(part, ": ")
		switch _, placed := record.Members[name]; {
		case placed:
			member = name
			lines[name] = line
		case member == "" || strings.HasPrefix(part, "no member has room"):
			rest = append(rest, part)
		default:
			lines[member] += "; " + part
		}
	}
	return lines, strings.Join(rest, "; ")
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
