package expression

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/composition/openapi"
)

// numbered repeats the format with 0 to n-1 as its first argument, and the next number as its second.
func numbered(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format+"%.0[1]s%.0[2]s", fmt.Sprint(i), fmt.Sprint(i+1))
	}
	return out.String()
}

// hardToCheck has expressions whose check takes far more than n times as long as n grows.
var hardToCheck = map[string]func(n int) string{
	"a chain of macros": func(n int) string { return "[1]" + strings.Repeat(".map(x, {x: x})", n) },
	"nested binds": func(n int) string {
		return "cel.bind(x0, 1, " + numbered(n, "cel.bind(x%[2]s, {x%[1]s: x%[1]s}, ") + "1" + strings.Repeat(")", n+1)
	},
	"optMap":       func(n int) string { return "optional.of(1)" + strings.Repeat(".optMap(x, {x: x})", n) },
	"transformMap": func(n int) string { return "{1: 1}" + strings.Repeat(".transformMapEntry(k, v, {{k: v}: {k: v}})", n) },
	"type variables of empty lists": func(n int) string {
		return numbered(n+1, "[].all(x%[1]s, ") + numbered(n, "x%[1]s == {x%[2]s: x%[2]s} && ") + "true" + strings.Repeat(")", n+1)
	},
	"type variables of dyn": func(n int) string {
		return numbered(n+1, "cel.bind(x%[1]s, dyn(1).value(), ") + numbered(n, "x%[1]s == {x%[2]s: x%[2]s} && ") + "true" + strings.Repeat(")", n+1)
	},
	"type variables of defaults": func(n int) string {
		return numbered(n+1, "dyn(1).orValue([]).all(x%[1]s, ") + numbered(n, "x%[1]s == {'f': {x%[2]s: x%[2]s}} && ") + "true" + strings.Repeat(")", n+1)
	},
	"joined literals": func(n int) string { return "[[]]" + strings.Repeat(".map(x, [{x: []}, {[]: [x]}][0])", n) },
	"deep lists": func(n int) string {
		return "[1]" + strings.Repeat(".map(x, "+strings.Repeat("[", 20)+"x"+strings.Repeat("]", 20)+")", n)
	},
	"many uses of a deep list": func(n int) string {
		return "cel.bind(x, " + strings.Repeat("[", 100) + strings.Repeat("]", 100) + ", [" + strings.Repeat("x, [], ", n*n) + "x])"
	},
	"many comparisons": func(n int) string { return "[" + strings.Repeat("1==1,1<2,", 5*n*n) + "true]" },
}

func TestAnExpressionIsCheckedOrRefusedInSeconds(t *testing.T) {
	for name, build := range hardToCheck {
		t.Run(name, func(t *testing.T) {
			for n := 1; n <= 45; n += 1 + n/2 {
				scope, err := NewScope()
				if err != nil {
					t.Fatal(err)
				}
				began := time.Now()
				_, err = scope.Compile("${" + build(n) + "}")
				took := time.Since(began)
				switch {
				case took > 20*time.Second: // It needs two seconds of a processor at most.
					t.Fatalf("n=%d took %v", n, took)
				case err == nil:
				case n > 1 && strings.Contains(err.Error(), "too costly to check"):
					return
				default:
					t.Fatalf("n=%d: %v", n, err)
				}
			}
			t.Error("it is never refused")
		})
	}
}

func TestADeepFieldCountsTowardsTheLimitOnChecking(t *testing.T) {
	for depth, refused := range map[int]bool{1: false, 90: true} {
		field := &openapi.Schema{Type: openapi.String}
		for range depth {
			field = &openapi.Schema{Type: openapi.List, Elem: field}
		}
		scope, err := NewScope()
		if err != nil {
			t.Fatal(err)
		}
		scope, _ = scope.With(map[string]Type{"spec": scope.TypeOf("spec", &openapi.Schema{Type: openapi.Object, Fields: map[string]*openapi.Schema{"deep": field}})})
		if _, err := scope.Compile("${spec.deep" + strings.Repeat(".map(x, {x: x})", 5) + "}"); (err != nil) != refused {
			t.Errorf("at depth %d: %v", depth, err)
		}
	}
}

func TestTheLimitOnCheckingIsForAWholeDefinition(t *testing.T) {
	scope, err := NewScope()
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; err == nil && i < 100; i++ {
		// Each resource with a forEach has a scope of its own.
		scope, _ = scope.With(nil)
		_, err = scope.Compile("${" + hardToCheck["a chain of macros"](7) + "}")
	}
	if err == nil || !strings.Contains(err.Error(), "earlier expressions") {
		t.Fatalf("got %v", err)
	}
}

func TestLargeOrdinaryExpressionsCostLittleToCheck(t *testing.T) {
	for name, source := range map[string]string{
		"merged defaults": "{'a': 'b'}" + numbered(30, ".merge(spec.?labels%[1]s.orValue({}))"),
		"a long literal":  "cel.bind(s, spec, [" + numbered(300, "{'name': 'N%[1]s', 'value': s.v%[1]s + 'x'}, ") + "{}])",
		"binds":           numbered(20, "cel.bind(v%[1]s, spec.?v%[1]s.orValue('x'), ") + numbered(20, "v%[1]s + v%[1]s + v%[1]s + ") + "''" + strings.Repeat(")", 20),
		"nested loops over defaults": `spec.?apps.orValue([]).filter(a, has(a.name) && a.name != '').map(a, {'name': a.name, 'image': a.image, 'args': a.?args.orValue([]),
			'ports': a.?ports.orValue([]).map(p, {'name': a.name + p.name, 'port': p.port, 'hosts': p.?hosts.orValue([]).map(h, {'host': h.name, 'tls': h.tls})})})`,
	} {
		scope, err := NewScope()
		if err == nil {
			scope, err = scope.With(map[string]Type{"spec": Dyn})
		}
		if err == nil {
			_, err = scope.Compile("${" + source + "}")
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if work := *scope.checkingWork; work > mostCheckingWork/5 {
			t.Errorf("%s costs %.0f", name, work)
		}
		t.Logf("%s costs %.0f", name, *scope.checkingWork)
	}
}
