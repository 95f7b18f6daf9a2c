package expression

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// CEL's own cost tracking takes time with the square of a loop's length, and charges for a call only after it
// has run. So checked expressions are given calls that charge beforehand: for each loop by its length and the
// size of its body, and for each argument by its size. A unit is one operation, one item or ten bytes.

const bytesPerUnit = 10

// Meter adds up the cost of the evaluations for one instance.
type Meter struct {
	// Limit is the most that they may cost together.
	Limit uint64
	spent uint64
}

// Exhausted reports whether the limit has been passed. Nothing more is then evaluated.
func (m *Meter) Exhausted() bool { return m.spent > m.Limit }

func (m *Meter) charge(cost uint64) { m.spent += min(cost, m.Limit+1) }

// chargeDeep goes through a value, but no further than the limit pays for. Parts that are shared count each time.
func (m *Meter) chargeDeep(value ref.Val) {
	m.charge(bulk(value))
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			m.chargeDeep(value.GetValue())
		}
	case traits.Lister:
		for it := value.Iterator(); !m.Exhausted() && it.HasNext() == types.True; {
			m.chargeDeep(it.Next())
		}
	case traits.Mapper:
		for it := value.Iterator(); !m.Exhausted() && it.HasNext() == types.True; {
			m.chargeDeep(value.Get(it.Next()))
		}
	}
}

// bulk is the cost of going through the top level of a value.
func bulk(value ref.Val) uint64 {
	switch value := value.(type) {
	case types.String:
		return uint64(len(value) / bytesPerUnit)
	case types.Bytes:
		return uint64(len(value) / bytesPerUnit)
	case traits.Sizer:
		size, _ := value.Size().(types.Int)
		return uint64(size)
	}
	return 0
}

// The names that metering adds. No expression can spell them.
const meterVariable, chargeLoop, chargeTop, chargeWhole, chargePairs = "@meter", "@loop", "@top", "@whole", "@pairs"

// meterValue carries a Meter through CEL.
type meterValue struct {
	types.Null
	meter *Meter
}

// meterFunctions each take the meter, a value that they give back, and a rate.
func meterFunctions() []cel.EnvOption {
	toll := func(name string, charge func(m *Meter, value ref.Val, rate uint64)) cel.EnvOption {
		return function(name, types.DynType, func(args ...ref.Val) ref.Val {
			m, value := args[0].(meterValue).meter, args[1]
			if charge(m, value, uint64(args[2].(types.Int))); m.Exhausted() {
				// An error would be a value like any other, and loops would go on. Eval recovers from this.
				panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
			}
			if entries, ok := value.(traits.Mapper); ok && name == chargeLoop {
				return ordered{entries}
			}
			return value
		}, types.DynType, types.DynType, types.IntType)
	}
	each := func(m *Meter, value ref.Val, rate uint64) { m.charge(bulk(value) * rate) }
	return []cel.EnvOption{
		toll(chargeLoop, each), toll(chargeTop, each),
		toll(chargeWhole, func(m *Meter, value ref.Val, _ uint64) { m.chargeDeep(value) }),
		toll(chargePairs, func(m *Meter, value ref.Val, _ uint64) {
			before := m.spent
			m.chargeDeep(value)
			m.charge((m.spent - before) * (bulk(value) / 2))
		}),
	}
}

var (
	// free functions take the same time whatever they are given.
	free = []string{
		operators.Index, operators.OptIndex, operators.OptSelect, operators.Conditional, "size", "type", "dyn",
		"optional.of", "optional.ofNonZeroValue", "or", "orValue", "value", "hasValue", "first", "last",
	}
	// thorough functions go through all of their arguments, and makers can give much more than they are given.
	thorough = []string{operators.Equals, operators.NotEquals, operators.In, "format", "flatten", "indexOf", "lastIndexOf", "json.marshal", "deepMerge"}
	makers   = []string{"lists.range", "random.seededString", "replace", "join", "split", "findAll"}
	weighty  = []types.Kind{types.StringKind, types.BytesKind, types.ListKind, types.MapKind, types.StructKind, types.OpaqueKind, types.DynKind}
)

// instrument adds the charges to a checked expression, and returns what it costs beside them.
func instrument(tree *ast.AST) uint64 {
	build, last := ast.NewExprFactory(), ast.MaxID(tree)
	id := func() int64 { last++; return last }
	wrap := func(node ast.Expr, toll string, rate uint64) {
		inner := build.NewUnspecifiedExpr(id())
		inner.SetKindCase(node)
		tree.SetType(inner.ID(), tree.GetType(node.ID()))
		if reference, ok := tree.ReferenceMap()[node.ID()]; ok {
			tree.SetReference(inner.ID(), reference)
		}
		tree.SetReference(node.ID(), ast.NewFunctionReference(toll))
		node.SetKindCase(build.NewCall(node.ID(), toll, build.NewIdent(id(), meterVariable), inner, build.NewLiteral(id(), types.Int(rate))))
	}
	cost := operations(tree.Expr())
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if loop := node.AsComprehension(); node.Kind() == ast.ComprehensionKind && !trivial(loop.IterRange()) {
			wrap(loop.IterRange(), chargeLoop, operations(loop.LoopStep()))
		}
		call := node.AsCall()
		name, args, toll := call.FunctionName(), call.Args(), chargeTop
		if call.IsMemberFunction() {
			args = append([]ast.Expr{call.Target()}, args...)
		}
		switch {
		case slices.Contains(free, name), (name == operators.Equals || name == operators.NotEquals) && slices.ContainsFunc(args, trivial):
			return
		case name == operators.In && tree.GetType(args[1].ID()).Kind() == types.MapKind:
			return
		case name == "distinct":
			toll = chargePairs
		case slices.Contains(thorough, name):
			toll = chargeWhole
		}
		for _, arg := range args {
			// What a loop has gathered so far is added to in place.
			if !trivial(arg) && !strings.HasPrefix(arg.AsIdent(), "@") && slices.Contains(weighty, tree.GetType(arg.ID()).Kind()) {
				wrap(arg, toll, 1)
			}
		}
		if slices.Contains(makers, name) {
			wrap(node, chargeTop, 1)
		}
	}))
	return cost
}

// trivial reports whether the node is a literal, or an empty list or map.
func trivial(node ast.Expr) bool {
	return node.Kind() == ast.LiteralKind || node.Kind() == ast.ListKind && node.AsList().Size() == 0 || node.Kind() == ast.MapKind && node.AsMap().Size() == 0
}

// operations counts the nodes of an expression, long literals by their length, and leaves out the charges.
func operations(root ast.Expr) (count uint64) {
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(node ast.Expr) {
		if count++; node.Kind() == ast.LiteralKind {
			count += bulk(node.AsLiteral())
		} else if node.Kind() == ast.CallKind && len(node.AsCall().Args()) == 3 && node.AsCall().Args()[0].AsIdent() == meterVariable {
			count -= 3
		}
	}))
	return count
}
