package convention

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Ready is the condition that sums up the others.
const Ready = "Ready"

// The conditions that an instance has unless its definition gives others.
const (
	InstanceManaged = "InstanceManaged"
	GraphResolved   = "GraphResolved"
	ResourcesReady  = "ResourcesReady"
)

// GraphVerified is the condition of a revision.
const GraphVerified = "GraphVerified"

const longestMessage = 8 << 10

// Conditions builds an object's next conditions from its last ones.
type Conditions struct {
	generation int64
	now        metav1.Time
	last, next []metav1.Condition
}

// NewConditions starts from the last conditions of the given types, and drops any others.
func NewConditions(obj metav1.Object, last []metav1.Condition, now time.Time, types ...string) *Conditions {
	c := &Conditions{generation: obj.GetGeneration(), now: metav1.NewTime(now).Rfc3339Copy(), last: last}
	for _, condition := range last {
		if slices.Contains(types, condition.Type) && meta.FindStatusCondition(c.next, condition.Type) == nil {
			c.next = append(c.next, condition)
		}
	}
	for _, name := range types {
		if meta.FindStatusCondition(c.next, name) == nil {
			c.next = append(c.next, metav1.Condition{
				Type: name, Status: metav1.ConditionUnknown, Reason: "AwaitingReconciliation", Message: fmt.Sprintf("condition %q is awaiting reconciliation", name),
				ObservedGeneration: c.generation, LastTransitionTime: obj.GetCreationTimestamp(),
			})
		}
	}
	return c
}

// Dated returns the condition at the present generation. Its time moves only if its status has.
func (c *Conditions) Dated(condition metav1.Condition) metav1.Condition {
	condition.ObservedGeneration, condition.LastTransitionTime = c.generation, c.now
	if last := meta.FindStatusCondition(c.last, condition.Type); last != nil && last.Status == condition.Status {
		condition.LastTransitionTime = last.LastTransitionTime
	}
	if len(condition.Message) > longestMessage {
		condition.Message = strings.ToValidUTF8(condition.Message[:longestMessage], "") + "…"
	}
	return condition
}

// Set changes one of the conditions named to NewConditions.
func (c *Conditions) Set(name string, status metav1.ConditionStatus, reason, message string) {
	*meta.FindStatusCondition(c.next, name) = c.Dated(metav1.Condition{Type: name, Status: status, Reason: reason, Message: message})
}

// True reports whether all the named conditions are True.
func (c *Conditions) True(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !meta.IsStatusConditionTrue(c.next, name) })
}

// List returns the conditions, oldest first, and then Ready.
func (c *Conditions) List() []metav1.Condition {
	list := slices.Clone(c.next)
	slices.SortStableFunc(list, func(a, b metav1.Condition) int { return a.LastTransitionTime.Compare(b.LastTransitionTime.Time) })
	ready, worst := metav1.Condition{Status: metav1.ConditionTrue, Reason: Ready}, 0
	for _, condition := range list {
		current, rank := condition.ObservedGeneration == c.generation, 0
		switch {
		case condition.Status == metav1.ConditionFalse && current:
			rank = 3
		case condition.Status != metav1.ConditionTrue:
			rank = 2
		case !current:
			rank, condition.Status = 1, metav1.ConditionUnknown
		}
		if rank >= max(worst, 1) {
			ready, worst = condition, rank
		}
	}
	ready.Type = Ready
	return append(list, c.Dated(ready))
}
