package graph

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/openapi"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// coreKinds knows three kinds, which all have data and status.ready.
type coreKinds struct{}

func (coreKinds) Resolve(gvk schema.GroupVersionKind) (Kind, error) {
	if !slices.Contains([]string{"ConfigMap", "Secret", "Namespace"}, gvk.Kind) {
		return Kind{}, ErrNotServed
	}
	return Kind{
		Resource: kind.Resource{GroupVersionResource: gvk.GroupVersion().WithResource(strings.ToLower(gvk.Kind) + "s"), Kind: gvk.Kind, Namespaced: gvk.Kind != "Namespace"},
		Schema: openapi.Resource(map[string]*openapi.Schema{
			"data":   {Type: openapi.Map, Elem: &openapi.Schema{Type: openapi.String}},
			"status": {Type: openapi.Object, Fields: map[string]*openapi.Schema{"ready": {Type: openapi.Bool}}},
		}),
	}, nil
}

// compileText takes more entries of spec.schema, and nodes. In them, CM begins a ConfigMap.
func compileText(t *testing.T, more string, nodes ...string) (*Graph, error) {
	t.Helper()
	text := `{schema: {kind: Thing, apiVersion: v1, spec: {text: string, flag: boolean, words: "[]string"}, ` + more + `}, resources: [` + strings.Join(nodes, ", ") + `]}`
	var spec kro.DefinitionSpec
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "CM", "apiVersion: v1, kind: ConfigMap")), &spec); err != nil {
		t.Fatal(err)
	}
	return Compile(spec, coreKinds{}, Options{MaxCollectionSize: 4, MaxDimensions: 2})
}

// node is a ConfigMap that is named for its id and holds the value.
func node(id, value string, more ...string) string {
	return fmt.Sprintf(`{id: %s, template: {CM, metadata: {name: %[1]s}, data: {v: %q}}, %s}`, id, value, strings.Join(more, ", "))
}

func TestProblems(t *testing.T) {
	tests := []struct{ schema, nodes, want string }{
		{"", node("Big", ""), `resource "Big": id: "Big" must be a lower-case letter`},
		{"", node("item", ""), `"item" is a reserved word`},
		{"", node("a", "") + "," + node("a", ""), `"a" is already the id`},
		{"", `{id: a}`, "needs exactly one of template and externalRef"},
		{"", `{id: a, template: {apiVersion: v1, kind: "${schema.kind}"}}`, "both as plain text"},
		{"", `{id: a, template: {CM}}`, "template.metadata: must be a map"},
		{"", `{id: a, template: {CM, metadata: {name: a}, data: {v: 1}}}`, "template.data.v: type mismatch: it is integer, and the field takes string"},
		{"", `{id: a, template: {CM, metadata: {name: a, labels: {kro.run/x: a}}}}`, "are reserved"},
		{"", `{id: a, template: {CM, metadata: {name: a, annotations: {flyball.io/deletion-policy: retain}}}}`, `must be "keep" or "delete"`},
		{"", `{id: a, template: {apiVersion: v1, kind: Namespace, metadata: {name: a, namespace: b}}}`, "is cluster-scoped"},
		{"", node("a", "${schema.spec.flag}"), "template.data.v: ${schema.spec.flag}: type mismatch: it gives bool"},
		{"", node("a", "${a.kind}"), "cycle: a -> a"},
		{"", node("a", "${b.kind}") + "," + node("b", "${c.kind}") + "," + node("c", "${b.kind}"), "cycle: b -> c -> b"},
		{"", node("a", "${omit()}"), "CELOmitFunction"},
		{"", node("a", "${runtime.condition(schema, 'Ready').status}"), "runtime is only for"},
		{"", node("a", "", `readyWhen: ["${schema.spec.flag}"]`), "readyWhen[0]: may read only a, not schema"},
		{"", node("a", "", `includeWhen: ["${dyn(true)}"]`), "must give a boolean"},
		{"", node("a", "", `includeWhen: ["true"]`), "exactly one expression"},
		{"", node("a", "", `forEach: [{w: "${schema.spec.text}"}]`), "must give a list"},
		{"", node("a", "${w}", `forEach: [{w: "${schema.spec.words}"}]`), `"w" must appear in metadata.name`},
		{"", node("a", "", `forEach: [{u: "${[1]}"}, {v: "${[1]}"}, {w: "${[1]}"}]`), "limit of 2 dimensions"},
		{"", `{id: a, template: {CM, metadata: {name: a}, data: ` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + `}}`, "limit of 100 levels"},
		{"", node("a", strings.Repeat("x", MaxBytes)), "limit of 2 MiB"},
		{"", node("a", strings.Repeat("${1}", MaxExpressions+1)), "limit of 20000 expressions"},
		{"", strings.Repeat("{id: a},", MaxNodes+1), "limit of 2000"},
		{"scope: Cluster", node("a", ""), "template.metadata.namespace: must be set"},
		{`scope: Cluster, status: {a: "${schema.metadata.namespace}"}`, "", "undefined field 'namespace'"},
		{`status: {a: {b: [plain]}}`, "", "schema.status.a.b[0]: must be an expression that reads"},
		{`status: {conditions: ["${schema.spec.flag}"]}`, "", "must give a condition"},
		{`status: {conditions: ["${runtime.condition(schema, 'Mine')}"]}`, "", "only the built-in conditions"},
		{`status: {conditions: [&c "${runtime.newCondition({type: 'A', status: 'True'})}", *c]}`, "", `conditions[1]: the type "A" is also that of entry 0`},
	}
	for _, tt := range tests {
		_, err := compileText(t, tt.schema, tt.nodes)
		if _, invalid := errors.AsType[*InvalidError](err); !invalid || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
}

func TestAllMissingKindsAreNamed(t *testing.T) {
	_, err := compileText(t, "", `{id: a, template: {apiVersion: x.io/v1, kind: A, metadata: {}}}`, `{id: b, externalRef: {apiVersion: v1, kind: B, metadata: {name: b}}}`)
	if missing, ok := errors.AsType[*NotServedError](err); !ok || len(missing.Kinds) != 2 {
		t.Errorf("got %v", err)
	}
}

func TestOrderTakesTheFirstDeclaredNodeThatIsFree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		const size = 8
		rank, needs := random.Perm(size), map[string][]string{}
		var ids, nodes []string
		for i := range size {
			id, value := fmt.Sprint("n", i), "-"
			for j := range size {
				if rank[j] < rank[i] && random.IntN(3) == 0 {
					needs[id], value = append(needs[id], fmt.Sprint("n", j)), value+fmt.Sprintf("${n%d.kind}", j)
				}
			}
			ids, nodes = append(ids, id), append(nodes, node(id, value))
		}
		g, err := compileText(t, "", nodes...)
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range g.Topology().TopologicalOrder {
			free := slices.IndexFunc(ids, func(id string) bool {
				return !slices.ContainsFunc(needs[id], func(need string) bool { return slices.Contains(ids, need) })
			})
			if got != ids[free] {
				t.Fatalf("with %v, %s comes before %s", needs, got, ids[free])
			}
			ids = slices.Delete(ids, free, free+1)
		}
		if len(ids) > 0 {
			t.Fatalf("%v are not in the order", ids)
		}
	}
}
