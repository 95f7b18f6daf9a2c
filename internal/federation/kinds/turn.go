package kinds

import (
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// turnFormat follows the digest of a copy that has been given a turn, after a slash.
const turnFormat = "surge=%d,unavailable=%d"

// SpecDigest identifies what was applied to a copy, but for its replicas and its turn.
func SpecDigest(c *Object) string {
	text, _, _ := strings.Cut(c.GetAnnotations()[DigestAnnotation], "/")
	return text
}

// TurnOf returns the turn that a copy was last given, and false if it has its original's strategy.
func TurnOf(c *Object) (turn placement.Turn, given bool) {
	_, text, _ := strings.Cut(c.GetAnnotations()[DigestAnnotation], "/")
	_, err := fmt.Sscanf(text, turnFormat, &turn.Surge, &turn.Unavailable)
	if err != nil || !turn.InRange() {
		return placement.Turn{}, false
	}
	return turn, true
}

// SetTurn makes a marked copy of a Deployment keep to the turn. One that waits is paused, and so keeps its pods.
func SetTurn(c *Object, turn placement.Turn) {
	annotations := c.GetAnnotations()
	annotations[DigestAnnotation] = SpecDigest(c) + "/" + fmt.Sprintf(turnFormat, turn.Surge, turn.Unavailable)
	c.SetAnnotations(annotations)
	if turn.IsZero() {
		SetSpec(c, "paused", true)
		// The API server refuses two zeros, and a paused Deployment would still use its surge.
		turn.Unavailable = 1
	}
	if spec, ok := c.Object["spec"].(map[string]any); ok && !Recreates(c) {
		spec = maps.Clone(spec)
		spec["strategy"] = map[string]any{
			"type":          string(appsv1.RollingUpdateDeploymentStrategyType),
			"rollingUpdate": map[string]any{"maxSurge": turn.Surge, "maxUnavailable": turn.Unavailable},
		}
		c.Object["spec"] = spec
	}
}

// Recreates reports whether a Deployment replaces all of its pods at once.
func Recreates(d *Object) bool {
	return Text(d, "spec", "strategy", "type") == string(appsv1.RecreateDeploymentStrategyType)
}

// RollingBudget returns what a Deployment's strategy allows for so many replicas.
func RollingBudget(d *Object, replicas int64) placement.Turn {
	if Recreates(d) {
		return placement.Turn{Unavailable: replicas}
	}
	var limits appsv1.RollingUpdateDeployment
	fields, _, _ := unstructured.NestedMap(d.Object, "spec", "strategy", "rollingUpdate")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &limits) // What an override has garbled counts as absent.
	return resolveBudget(limits, replicas)
}

// resolveBudget rounds as Kubernetes does: the surge up, the unavailable down, and never both to 0.
func resolveBudget(limits appsv1.RollingUpdateDeployment, replicas int64) placement.Turn {
	resolve := func(value *intstr.IntOrString, roundUp bool) int64 {
		n, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, intstr.FromString("25%")), int(replicas), roundUp)
		return min(max(0, int64(n)), replicas)
	}
	budget := placement.Turn{Surge: resolve(limits.MaxSurge, true), Unavailable: resolve(limits.MaxUnavailable, false)}
	if budget.IsZero() {
		budget.Unavailable = min(1, replicas)
	}
	return budget
}

// SpecContains reports whether a field of have's spec holds everything that it does in want's.
func SpecContains(have, want *Object, field string) bool {
	a, _, _ := unstructured.NestedFieldNoCopy(have.Object, "spec", field)
	b, _, _ := unstructured.NestedFieldNoCopy(want.Object, "spec", field)
	return Contains(a, b)
}

// SameInSpec reports whether two objects agree on a field of the spec.
func SameInSpec(a, b *Object, field string) bool {
	return SpecContains(a, b, field) && SpecContains(b, a, field)
}

// OldPods counts the pods of a Deployment that its status shows to be of an earlier template. The Deployment may be nil.
func OldPods(d *Object) int64 {
	if d == nil || d.GetKind() != "Deployment" {
		return 0
	}
	return max(0, Int(d, "status", "replicas")-Int(d, "status", "updatedReplicas"))
}
