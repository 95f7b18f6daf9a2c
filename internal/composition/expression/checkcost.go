package expression

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/flyball-io/flyball/internal/composition/openapi"
)

// CEL's type checker cannot be interrupted, and a short expression can keep it busy for ever:
//
//   - It writes out a type wherever that occurs, and again for each of its parts. Each .map(x, {x: x}) doubles a type.
//   - The item type of [] is a type variable, which a later x == {y: y} fills in. So types can double after the fact.
//   - It copies all of its type variables for each overload that it tries.
//
// So its work is estimated from the parsed expression beforehand. Unlike a time limit, that gives the same verdict in
// every process.

// mostCheckingWork is what the expressions of one definition may cost together. A unit is writing out one part of a type.
const mostCheckingWork = 5_000_000

// chargeChecking refuses an expression whose check would take the definition past the limit.
func (s *Scope) chargeChecking(root ast.Expr) error {
	work := s.estimateChecking(root)
	switch {
	case work > mostCheckingWork:
		return errors.New("its types are too costly to check; split it, or nest fewer lists, maps and macros")
	case work+*s.checkingWork > mostCheckingWork:
		return errors.New("with the definition's earlier expressions, its types are too costly to check; split the definition")
	}
	*s.checkingWork += work
	return nil
}

// typeEstimate bounds the type of a node. The numbers are floats so that they cannot overflow.
type typeEstimate struct {
	// size counts the parts: map(string, list(int)) has four.
	size float64
	// open says that the type may hold a type variable, and growth how many times larger it may become through those.
	open   bool
	growth float64
	// emptyDefault marks x.orValue([]) where x is not open. The type of its items is known, or else unfilled.
	emptyDefault bool
}

var scalar = typeEstimate{size: 1, growth: 1}

// join bounds a type that is either of the two.
func (t typeEstimate) join(other typeEstimate) typeEstimate {
	return typeEstimate{size: max(t.size, other.size), open: t.open || other.open, growth: max(t.growth, other.growth)}
}

func (t typeEstimate) plus(parts float64) typeEstimate {
	t.size += parts
	return t
}

// localVariable is the variable of a macro or a cel.bind.
type localVariable struct {
	name string
	typeEstimate
	uses float64
	// unfilled says that the type is a type variable that nothing else refers to.
	unfilled bool
}

type workEstimator struct {
	scope *Scope
	// locals are those in scope, the innermost last.
	locals []*localVariable

	// squares sums the square of each node's size. An open node may end up with a type as large as any.
	squares, openNodes float64
	largest            typeEstimate
	// attempts counts the overloads and items that are matched against a type.
	attempts, typeVariables float64
}

// estimateChecking returns what type-checking the parsed expression costs at most.
func (s *Scope) estimateChecking(root ast.Expr) float64 {
	w := workEstimator{scope: s, largest: scalar}
	w.visit(root)
	// Copying a type variable takes about half as long as a unit.
	return w.squares + w.openNodes*w.largest.size*w.largest.size*w.largest.growth + w.attempts*w.typeVariables/2
}

func (w *workEstimator) visit(node ast.Expr) typeEstimate {
	t := scalar
	switch node.Kind() {
	case ast.IdentKind:
		t = w.variable(node.AsIdent())
	case ast.SelectKind:
		w.selectFrom(node.AsSelect().Operand())
		t = w.visit(node.AsSelect().Operand()).join(w.anyField())
	case ast.ListKind:
		t = w.items(node.AsList().Elements()).plus(1)
	case ast.MapKind:
		var keys, values []ast.Expr
		for _, entry := range node.AsMap().Entries() {
			keys = append(keys, entry.AsMapEntry().Key())
			values = append(values, entry.AsMapEntry().Value())
		}
		t = mapOf(w.items(keys), w.items(values))
	case ast.StructKind:
		for _, field := range node.AsStruct().Fields() {
			w.attempts++
			w.visit(field.AsStructField().Value())
		}
	case ast.CallKind:
		t = w.call(node.AsCall())
	case ast.ComprehensionKind:
		t = w.comprehension(node.AsComprehension())
	}
	w.squares += t.size * t.size
	w.largest = w.largest.join(t)
	if t.open {
		w.openNodes++
	}
	return t
}

func mapOf(key, value typeEstimate) typeEstimate {
	t := key.join(value)
	t.size = 1 + key.size + value.size
	return t
}

// items bounds the type that the items of a literal have in common. With no items, that is a type variable.
func (w *workEstimator) items(nodes []ast.Expr) typeEstimate {
	t := scalar
	t.open = len(nodes) == 0
	for _, node := range nodes {
		t = t.join(w.visit(node))
	}
	w.attempts += float64(len(nodes))
	if t.open {
		w.typeVariables++
	}
	return t
}

// anyField bounds the type of a field of any object in scope.
func (w *workEstimator) anyField() typeEstimate {
	return typeEstimate{size: w.scope.objects.largestType, growth: 1}
}

// measure returns the size of the schema's type, and notes the largest type of anything within it.
func (o *objects) measure(s *openapi.Schema) float64 {
	if size, known := o.sizes[s]; known {
		return size
	}
	size := 1.0
	switch s.Is() {
	case openapi.List:
		size = 1 + o.measure(s.Elem)
	case openapi.Map:
		size = 2 + o.measure(s.Elem)
	case openapi.Object:
		for _, field := range s.Fields {
			o.measure(field)
		}
	}
	o.sizes[s] = size
	o.largestType = max(o.largestType, size)
	return size
}

func (w *workEstimator) local(name string) *localVariable {
	for _, local := range slices.Backward(w.locals) {
		if local.name == name {
			return local
		}
	}
	return nil
}

// selectFrom follows the checker, which makes an unfilled type dyn for good when a field is selected from it.
func (w *workEstimator) selectFrom(operand ast.Expr) {
	if local := w.local(operand.AsIdent()); local != nil && local.unfilled && local.uses == 0 {
		local.open = false
	}
}

func (w *workEstimator) variable(name string) typeEstimate {
	if local := w.local(name); local != nil {
		local.uses++
		return local.typeEstimate
	}
	if t := w.scope.variables[strings.TrimPrefix(name, ".")]; t != nil {
		return typeEstimate{size: typeSize(t), growth: 1}
	}
	return scalar
}

func typeSize(t Type) float64 {
	size := 1.0
	for _, parameter := range t.Parameters() {
		size += typeSize(parameter)
	}
	return size
}

// passThrough are the operators whose result has the type of an operand, or of a part of one.
var passThrough = []string{operators.Add, operators.Conditional, operators.Index, operators.OptIndex}

func (w *workEstimator) call(call ast.CallExpr) typeEstimate {
	name := call.FunctionName()
	if qualified := call.Target().AsIdent() + "." + name; signatures()[qualified].overloads > 0 {
		name = qualified
	}
	function := signatures()[name]
	w.attempts += function.overloads
	if function.generic {
		w.typeVariables++
	}
	if name == operators.OptSelect {
		w.selectFrom(call.Args()[0])
	}
	// This is the checker's order, on which selectFrom relies.
	var args []typeEstimate
	all := scalar
	for _, arg := range call.Args() {
		t := w.visit(arg)
		args = append(args, t)
		all = all.join(t)
	}
	target := scalar
	if call.IsMemberFunction() {
		target = w.visit(call.Target())
		all = all.join(target)
	}
	switch {
	case name == operators.OptSelect:
		return all.join(w.anyField())
	case slices.Contains(passThrough, name):
		return all
	case !function.genericResult:
		return scalar
	case name == "cel.@mapInsert" && len(args) == 3:
		return mapOf(args[1], args[2])
	case name == "orValue" && len(args) == 1:
		// The default fills in the type variable.
		all.open = args[0].open
		all.emptyDefault = !target.open && trivial(call.Args()[0])
		return all
	}
	// A dyn argument leaves the function's type variable unfilled.
	all.open = true
	return all.plus(1)
}

func (w *workEstimator) comprehension(loop ast.ComprehensionExpr) typeEstimate {
	item := w.visit(loop.IterRange())
	item.size = max(item.size-1, 1)
	accumulator := &localVariable{name: loop.AccuVar(), typeEstimate: w.visit(loop.AccuInit())}
	// A loop starts with an empty result, which gets the type of its step. A cel.bind has no step.
	gathers := loop.AccuVar() == "@result"
	if gathers {
		accumulator.typeEstimate = scalar
	}
	unfilled := item.emptyDefault && loop.IterRange().Kind() == ast.CallKind
	locals := []*localVariable{accumulator, {name: loop.IterVar(), typeEstimate: item, unfilled: unfilled}}
	if loop.HasIterVar2() {
		locals = append(locals, &localVariable{name: loop.IterVar2(), typeEstimate: item, unfilled: unfilled})
	}

	outer := w.locals
	w.locals = append(outer, locals...)
	// From here on, largest.growth is that of the body alone.
	before := w.largest.growth
	w.largest.growth = 1
	if gathers {
		w.visit(loop.LoopCondition())
		accumulator.typeEstimate = w.visit(loop.LoopStep())
	}
	w.locals = append(outer, accumulator)
	result := w.visit(loop.Result())
	w.locals = outer

	// Each use of an open variable may copy its type into another's. Macros use their own variables harmlessly.
	growth := max(w.largest.growth, item.growth, accumulator.growth)
	for _, local := range locals {
		if local.open && !strings.HasPrefix(local.name, "@") {
			growth *= max(local.uses, 1)
		}
	}
	w.largest.growth = max(before, growth)
	if result.open {
		result.growth = growth
	}
	return result
}

// signature is what the estimate needs to know of a function.
type signature struct {
	overloads float64
	// generic says that some overload has a type parameter, and genericResult that one is part of a result.
	generic, genericResult bool
}

var signatures = sync.OnceValue(func() map[string]signature {
	env, _ := base() // NewScope has returned its error.
	all := map[string]signature{}
	for name, function := range env.Functions() {
		var s signature
		for _, overload := range function.OverloadDecls() {
			s.overloads++
			s.generic = s.generic || len(overload.TypeParams()) > 0
			s.genericResult = s.genericResult || hasTypeParameter(overload.ResultType())
		}
		all[name] = s
	}
	return all
})

func hasTypeParameter(t Type) bool {
	return t.Kind() == types.TypeParamKind || slices.ContainsFunc(t.Parameters(), hasTypeParameter)
}
