package expression

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/flyball-io/flyball/internal/composition/openapi"
)

// Variables gives values to names. Those of the inner set hide those of the outer.
type Variables struct {
	Values map[string]Value
	Outer  *Variables
}

// ResolveName implements interpreter.Activation.
func (v *Variables) ResolveName(name string) (any, bool) {
	for ; v != nil; v = v.Outer {
		if value, ok := v.Values[name]; ok {
			return value, true
		}
	}
	return nil, false
}

// Parent implements interpreter.Activation.
func (v *Variables) Parent() interpreter.Activation { return nil }

// Meter adds up the cost of several evaluations. Together they have the same limit as each alone.
type Meter struct{ spent uint64 }

// Error is an evaluation that failed.
type Error struct {
	// Pending says that something was missing, and may yet arrive.
	Pending bool
	// Unknown says that it was an Unknown.
	Unknown bool

	source string
	cause  string
	// safe says that the cause quotes no value.
	safe bool
}

func (e *Error) Error() string { return brief(e.source) + ": " + e.cause }

// Discreet returns the error without any value that it may quote.
func (e *Error) Discreet() *Error {
	quiet := *e
	if !e.safe {
		quiet.cause = "evaluation failed; the cause is withheld because it could quote a Secret"
		if e.Pending {
			quiet.cause = "no such key or index"
		}
	}
	return &quiet
}

// Fail describes a failure to evaluate the expression or to use its result.
func (e *Expression) Fail(err error) *Error { return failure(e.Source, err) }

var errCost = errors.New("the expression cost is past the limit")

func failure(source string, err error) *Error {
	e := &Error{source: source, cause: err.Error(), Unknown: errors.Is(err, errUnknown)}
	e.Pending, e.safe = e.Unknown, e.Unknown || errors.Is(err, errTooLarge) || errors.Is(err, errCost)
	// CEL has no types for these errors.
	for _, missing := range []string{"no such key", "no such field", "no such attribute", "index out of bounds"} {
		if _, key, found := strings.Cut(e.cause, missing); found {
			e.Pending, e.safe = true, e.cause == missing+key && strings.Contains(source, strings.TrimPrefix(key, ": "))
		}
	}
	return e
}

// Evaluate gives the expression's value.
func (e *Expression) Evaluate(variables *Variables, meter *Meter) (Value, *Error) {
	if len(e.parts) == 1 {
		return e.run(e.parts[0], variables, meter)
	}
	var joined strings.Builder
	for _, p := range e.parts {
		if p.program == nil {
			joined.WriteString(p.text)
			continue
		}
		value, err := e.run(p, variables, meter)
		if err != nil {
			return nil, err
		}
		s, ok := value.(types.String)
		if !ok {
			return nil, failure("${"+p.text+"}", fmt.Errorf("it gives %s, and only a string can be joined to text", value.Type().TypeName()))
		}
		if joined.WriteString(string(s)); joined.Len() > MaxValueSize {
			return nil, e.Fail(errTooLarge)
		}
	}
	return types.String(joined.String()), nil
}

func (e *Expression) run(p part, variables *Variables, meter *Meter) (value Value, _ *Error) {
	limit := e.scope.costLimit
	var err error
	if meter.spent <= limit {
		var details *cel.EvalDetails
		value, details, err = p.program.Eval(variables)
		if cost := details.ActualCost(); cost != nil {
			meter.spent += min(*cost, limit+1)
		}
	}
	if _, stopped := errors.AsType[interpreter.EvalCancelledError](err); stopped || meter.spent > limit {
		meter.spent, err = limit+1, fmt.Errorf("%w of %d for one instance", errCost, limit)
	}
	if err != nil {
		return nil, failure("${"+p.text+"}", err)
	}
	return value, nil
}

// Write turns the expression's value into decoded JSON, in the form that the schema asks for.
func (e *Expression) Write(value Value, s *openapi.Schema, meter *Meter) (any, *Error) {
	var w writer
	written, err := w.write(value, s)
	if meter.spent += uint64(w.size / bytesPerCost); err != nil {
		return nil, e.Fail(err)
	}
	return written, nil
}

// bytesPerCost is CEL's own rate for going through a string.
const bytesPerCost = 10

// estimator adds the cost of kro's functions to that of Kubernetes'.
type estimator struct{ library.CostEstimator }

func (e *estimator) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	family, _, _ := strings.Cut(function, ".")
	switch {
	case family == "hash", family == "json", family == "random", function == "format", function == "merge", function == "deepMerge", strings.HasSuffix(function, "AtIndex"):
		cost := 1 + bulk(result)
		for _, arg := range args {
			cost += bulk(arg)
		}
		return &cost
	case function == orderFunction:
		return new(1 + bulk(result))
	}
	return e.CostEstimator.CallCost(function, overload, args, result)
}

// bulk is the cost of going through the top level of a value.
func bulk(value ref.Val) uint64 {
	switch value := value.(type) {
	case types.String:
		return uint64(len(value) / bytesPerCost)
	case traits.Sizer:
		size, _ := value.Size().(types.Int)
		return uint64(size)
	}
	return 0
}
