package get

import (
	"fmt"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	for args, want := range map[string]string{
		"pod/a b":                         "TYPE/NAME for each",
		"pods a/b":                        "TYPE/NAME for each",
		"pod/":                            "TYPE/NAME for each",
		"pods,":                           "empty type",
		"pod a -l b":                      "not both",
		"pod a -A":                        "needs a namespace",
		"pods -l a=(":                     "--selector",
		"pods -w --sort-by a":             "cannot order a watch",
		"pods -o table":                   "is not one of",
		"pods -o jsonpath":                "does not fit",
		"pods -o json=x":                  "does not fit",
		"pods -o jsonpath={.a":            "--output",
		"pods -o custom-columns=NAME":     "HEADER:PATH",
		"pods -o go-template-file=absent": "no such file",
		"pods -o json --show-labels":      "only for the default output",
	} {
		cmd := Command()
		cmd.SetArgs(append(strings.Fields(args), "-n", "shop", "--kubeconfig", "absent"))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestSortOrder(t *testing.T) {
	var items []item
	for _, value := range []any{"b", "1Gi", int64(10), nil, "1e999999999", "500m", int64(9), "a"} {
		fields := map[string]any{}
		if value != nil {
			fields["v"] = value
		}
		items = append(items, item{member: fmt.Sprint(value), object: &unstructured.Unstructured{Object: fields}})
	}
	p, err := parsePath("{.v}")
	if err == nil {
		err = p.sort(items)
	}
	var order []string
	for _, it := range items {
		order = append(order, it.member)
	}
	if got, want := strings.Join(order, " "), "<nil> 500m 9 10 1Gi 1e999999999 a b"; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestMembersWithOtherColumnsGetATableOfTheirOwn(t *testing.T) {
	row := func(member string, cells ...any) item {
		columns := []metav1.TableColumnDefinition{{Name: "Name"}, {Name: "Size\x1b"}}
		return item{member: member, object: &unstructured.Unstructured{}, columns: columns[:min(len(cells), 2)], cells: cells}
	}
	var out strings.Builder
	tables := newTables(&out, format{})
	for _, items := range [][]item{{row("a", "x"), row("b", "y", 2, "surplus"), row("c", "z")}, {row("late", "w", 3)}} {
		if err := tables.write(items); err != nil {
			t.Fatal(err)
		}
	}
	const want = `MEMBER   NAME
a        x
c        z

MEMBER   NAME   SIZE\X1B
b        y      2
late     w      3
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
