package expression

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/composition/openapi"
)

const newConditionFunction, conditionFunction = "runtime.newCondition", "runtime.condition"

var (
	conditionType   = types.NewObjectType("kro.run.Condition")
	conditionSchema = &openapi.Schema{Type: openapi.Object, Fields: map[string]*openapi.Schema{
		"type": {Type: openapi.String}, "status": {Type: openapi.String}, "reason": {Type: openapi.String}, "message": {Type: openapi.String},
	}}
)

func conditionFunctions() []cel.EnvOption {
	return []cel.EnvOption{
		function(newConditionFunction, conditionType, func(args ...ref.Val) ref.Val {
			c, err := readCondition(args[0])
			if err != nil {
				return types.WrapErr(err)
			}
			return conditionValue(c)
		}, types.NewMapType(types.StringType, types.DynType)),
		function(conditionFunction, conditionType, findCondition, types.DynType, types.StringType),
	}
}

func conditionValue(c metav1.Condition) ref.Val {
	return ValueOf(map[string]any{"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message}, conditionSchema)
}

// under follows keys through maps. It gives nil where one is missing.
func under(value ref.Val, keys ...string) ref.Val {
	for _, key := range keys {
		if m, ok := value.(traits.Mapper); ok {
			value, _ = m.Find(types.String(key))
		} else if !types.IsError(value) {
			return nil
		}
	}
	return value
}

func conditionOf(value ref.Val) metav1.Condition {
	field := func(key string) string {
		s, _ := under(value, key).(types.String)
		return string(s)
	}
	return metav1.Condition{Type: field("type"), Status: metav1.ConditionStatus(field("status")), Reason: field("reason"), Message: field("message")}
}

func findCondition(args ...ref.Val) ref.Val {
	switch conditions := under(args[0], "status", "conditions").(type) {
	case *types.Err:
		return conditions
	case traits.Lister:
		for it := conditions.Iterator(); it.HasNext() == types.True; {
			if c := conditionOf(it.Next()); c.Type == text(args[1]) {
				return conditionValue(c)
			}
		}
	}
	return conditionValue(metav1.Condition{})
}

var (
	statuses     = []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown}
	errCondition = errors.New("a condition needs a type, and a status of True, False or Unknown")
)

func readCondition(value ref.Val) (metav1.Condition, error) {
	c := conditionOf(value)
	if c.Type == "" || !slices.Contains(statuses, c.Status) {
		return c, errCondition
	}
	for key := range conditionSchema.Fields {
		if field := under(value, key); field != nil && field.Type() != types.StringType {
			return c, errors.New("the fields of a condition must be strings")
		}
	}
	return c, nil
}

// Conditions reads the result of an entry of status.conditions: one condition, or a list of them.
func Conditions(value Value, most int) ([]metav1.Condition, error) {
	items, size, err := Items(value, most)
	if err != nil {
		items = []Value{value}
	} else if size > most {
		return nil, fmt.Errorf("it gives more than the limit of %d conditions", most)
	}
	conditions := make([]metav1.Condition, len(items))
	for i, item := range items {
		conditions[i], err = readCondition(item)
		if err != nil {
			return nil, err
		}
	}
	return conditions, nil
}

// quoteKeys makes strings of the bare keys in a call of runtime.newCondition, and returns its type if that is a literal.
func quoteKeys(call ast.CallExpr) (literalType string, _ error) {
	if len(call.Args()) != 1 || call.Args()[0].Kind() != ast.MapKind {
		return "", errors.New("runtime.newCondition takes a map literal, such as {type: 'Ready', status: 'True'}")
	}
	given := map[string]ast.Expr{}
	for _, entry := range call.Args()[0].AsMap().Entries() {
		key := entry.AsMapEntry().Key()
		name := key.AsIdent()
		if conditionSchema.Fields[name] == nil {
			return "", errors.New("the keys of runtime.newCondition are type, status, reason and message, without quotes")
		}
		key.SetKindCase(ast.NewExprFactory().NewLiteral(key.ID(), types.String(name)))
		given[name] = entry.AsMapEntry().Value()
	}
	if given["type"] == nil || given["status"] == nil {
		return "", errCondition
	}
	if status, ok := given["status"].AsLiteral().(types.String); ok && !slices.Contains(statuses, metav1.ConditionStatus(status)) {
		return "", errCondition
	}
	name, _ := given["type"].AsLiteral().(types.String)
	return string(name), nil
}
