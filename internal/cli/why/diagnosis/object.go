package diagnosis

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Object is any API object, as the server gave it.
type Object = *unstructured.Unstructured

// Event is an object's latest warning. The zero value is none.
type Event struct{ Reason, Message string }

// condition holds what the conditions of most kinds have in common.
type condition struct {
	name, status, reason, message string
	generation                    int64
}

func (c condition) String() string { return join(": ", c.name+" is "+c.status, c.reason, c.message) }

func conditionsOf(obj Object) []condition {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	list, _ := value.([]any)
	var conditions []condition
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			c := &unstructured.Unstructured{Object: fields}
			conditions = append(conditions, condition{
				kinds.Text(c, "type"), kinds.Text(c, "status"), kinds.Text(c, "reason"), kinds.Text(c, "message"), kinds.Int(c, "observedGeneration"),
			})
		}
	}
	return conditions
}

// conditionOf returns the zero value for a condition that the object does not have.
func conditionOf(obj Object, name string) condition {
	for _, c := range conditionsOf(obj) {
		if c.name == name {
			return c
		}
	}
	return condition{}
}

func (c condition) holds() bool { return c.status == "True" }

// as gives an object of a built-in kind its type.
func as[T any](obj Object) *T {
	typed := new(T)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed) // The server has validated it.
	return typed
}

func terminating(obj Object) bool { return obj.GetDeletionTimestamp() != nil }

func filter(objects []Object, keep func(Object) bool) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(obj Object) bool { return !keep(obj) })
}

// join leaves out the empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
