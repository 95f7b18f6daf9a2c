package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/expression"
)

type props = apiextensionsv1.JSONSchemaProps

// compileStatus returns the schemas of the status fields.
func (c *compiler) compileStatus(status map[string]any) map[string]props {
	p := place{scope: c.scope, path: "schema.status"}
	if conditions, given := status["conditions"]; given {
		c.compileConditions(p.key("conditions"), conditions)
		delete(status, "conditions")
	}
	c.status = status
	_, schema := c.compileStatusValue(p, status)
	return ptr.Deref(schema, props{}).Properties
}

// compileStatusValue is compileValue with the schema as its result. That is nil where there is no expression.
func (c *compiler) compileStatusValue(p place, value any) (_ any, schema *props) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			var inner *props
			value[key], inner = c.compileStatusValue(p.key(key), value[key])
			if inner != nil {
				schema = combine(schema, &props{Type: "object", Properties: map[string]props{key: *inner}})
			}
		}
		return value, schema
	case []any:
		for i := range value {
			var item *props
			value[i], item = c.compileStatusValue(p.item(i), value[i])
			if item != nil {
				schema = combine(schema, &props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: item}})
			}
		}
		return value, schema
	}
	source, _ := value.(string)
	f, ok := c.compile(p, source)
	if f == nil || len(f.Variables) == 0 {
		if ok {
			c.fail("", p.path, errors.New("must be an expression that reads schema or a resource"))
		}
		return nil, nil
	}
	c.statusFields = append(c.statusFields, f)
	return f, new(f.Props())
}

// combine gives one schema to the items of a list. Objects pool their fields; otherwise the later one counts, as in kro.
func combine(earlier, later *props) *props {
	switch {
	case earlier == nil:
	case earlier.Items != nil && later.Items != nil:
		later.Items.Schema = combine(earlier.Items.Schema, later.Items.Schema)
	case earlier.Properties != nil && later.Properties != nil:
		for key, property := range later.Properties {
			earlier.Properties[key] = *combine(new(earlier.Properties[key]), &property)
		}
		return earlier
	}
	return later
}

var builtInConditions = []string{convention.InstanceManaged, convention.GraphResolved, convention.ResourcesReady, convention.Ready}

func (c *compiler) compileConditions(p place, value any) {
	entries, ok := value.([]any)
	if !ok {
		c.fail("", p.path, errors.New("must be a list of expressions"))
	}
	p.whole, p.runtime = true, true
	declared := map[string]int{}
	for i, entry := range entries {
		source, _ := entry.(string)
		f, ok := c.compile(p.item(i), source)
		if !ok {
			continue
		}
		c.fail("", f.path, f.GivesConditions())
		for _, name := range f.Declares {
			if first, seen := declared[name]; seen && first != i {
				c.fail("", f.path, fmt.Errorf("the type %q is also that of entry %d", name, first))
			}
			declared[name] = i
		}
		for _, name := range f.Consults {
			if !slices.Contains(builtInConditions, name) {
				c.fail("", f.path, fmt.Errorf("runtime.condition(schema, %q) can read only the built-in conditions %v", name, builtInConditions))
			}
		}
		c.conditions = append(c.conditions, f)
	}
}

// observed reports whether the run has the objects of every node that the field reads.
func (r *Run) observed(f *field) bool {
	return !slices.ContainsFunc(f.reads, func(n *Node) bool { return r.variables.Values[n.ID] == nil })
}

// Status gives the status fields that can be worked out so far, and the first fault that no wait would mend.
func (r *Run) Status() (_ map[string]any, fault error) {
	status, _ := fill(r.graph.status, func(f *field) (any, bool) {
		if !r.observed(f) {
			return nil, false
		}
		value, present, err := r.render(f, r.variables)
		if !pending(err) {
			fault = cmp.Or(fault, err)
		}
		return value, present
	})
	dropEmpty(r.graph.status, status)
	return status.(map[string]any), fault
}

// dropEmpty removes the maps and lists of the status template that no field has filled.
func dropEmpty(template, filled any) (empty bool) {
	switch template := template.(type) {
	case map[string]any:
		filled := filled.(map[string]any)
		maps.DeleteFunc(filled, func(key string, entry any) bool { return dropEmpty(template[key], entry) })
		return len(filled) == 0
	case []any:
		return !slices.ContainsFunc(filled.([]any), func(item any) bool {
			entries, isMap := item.(map[string]any)
			return !isMap || len(entries) > 0
		})
	}
	return false
}

// HasConditions reports whether the definition replaces the built-in conditions.
func (g *Graph) HasConditions() bool { return len(g.conditions) > 0 }

// Conditions gives the definition's own conditions, undated. Unless they are complete, earlier ones of other types still stand.
func (r *Run) Conditions(builtIn []metav1.Condition) (conditions []metav1.Condition, complete bool, fault error) {
	var readable []any
	for _, c := range builtIn {
		readable = append(readable, map[string]any{"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message})
	}
	instance := maps.Clone(r.self)
	instance["status"] = map[string]any{"conditions": readable}
	variables := &expression.Variables{Values: map[string]expression.Value{self: expression.ValueOf(instance, r.graph.self)}, Outer: r.variables}

	complete = true
	counts := map[string]int{}
	for _, f := range r.graph.conditions {
		if !r.observed(f) {
			complete = false
			continue
		}
		given, err := r.conditionsOf(f, variables)
		for _, c := range given {
			counts[c.Type]++
			if counts[c.Type] > 1 {
				err = f.problem(f.Fail(fmt.Errorf("it repeats the condition type %q", c.Type)))
			}
		}
		conditions = append(conditions, given...)
		complete = complete && err == nil
		if !pending(err) {
			fault = cmp.Or(fault, err)
		}
	}
	return slices.DeleteFunc(conditions, func(c metav1.Condition) bool { return counts[c.Type] > 1 }), complete, fault
}

func (r *Run) conditionsOf(f *field, variables *expression.Variables) ([]metav1.Condition, error) {
	value, err := f.evaluate(variables, &r.meter)
	if err != nil {
		return nil, err
	}
	conditions, err := expression.Conditions(value, r.graph.options.MaxCollectionSize)
	if err != nil {
		return nil, f.problem(f.Fail(err))
	}
	return conditions, nil
}
