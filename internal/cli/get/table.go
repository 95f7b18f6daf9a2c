package get

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/liggitt/tabwriter"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/flyball-io/flyball/internal/cli/output"
)

// tables prints rows, and begins a new table wherever the kind or the columns change. Members of different versions may differ in those.
type tables struct {
	format
	withNamespace bool
	out           *tabwriter.Writer
	// heading is that of the last table, which later rows may continue.
	heading string
}

func newTables(out io.Writer, f format) *tables {
	return &tables{format: f, out: printers.GetNewTabWriter(out)}
}

func headingOf(it item) string {
	heading := []string{it.kind.String()}
	for _, c := range it.columns {
		heading = append(heading, fmt.Sprint(c.Name, c.Priority))
	}
	return strings.Join(heading, "\t")
}

func (t *tables) write(items []item) error {
	var headings []string
	rows := map[string][]item{}
	for _, it := range items {
		heading := headingOf(it)
		if rows[heading] == nil {
			headings = append(headings, heading)
		}
		rows[heading] = append(rows[heading], it)
	}
	slices.SortStableFunc(headings, func(a, b string) int { return rows[a][0].target - rows[b][0].target })
	for _, heading := range headings {
		continued := heading == t.heading
		if !continued && t.heading != "" {
			t.out.SetRememberedWidths(nil)
			if !t.noHeaders {
				fmt.Fprintln(t.out)
			}
		}
		t.heading = heading
		first := rows[heading][0]
		p := printers.NewTablePrinter(printers.PrintOptions{
			NoHeaders: t.noHeaders || continued, Wide: t.output == "wide", ShowLabels: t.showLabels, ColumnLabels: t.labelColumns,
			WithKind: t.showKind || first.mixed, Kind: first.kind,
		})
		if err := p.PrintObj(t.table(rows[heading]), t.out); err != nil {
			return err
		}
		if err := t.out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// table returns the rows of items that have the same columns, with MEMBER before those.
func (t *tables) table(items []item) *metav1.Table {
	table := &metav1.Table{}
	lead := func(it item) (names []string, cells []any) {
		if t.showEvents {
			names, cells = append(names, "Event"), append(cells, it.event)
		}
		names, cells = append(names, "Member"), append(cells, it.member)
		if t.withNamespace && it.namespaced {
			names, cells = append(names, "Namespace"), append(cells, it.object.GetNamespace())
		}
		return names, cells
	}
	names, _ := lead(items[0])
	for _, name := range names {
		table.ColumnDefinitions = append(table.ColumnDefinitions, metav1.TableColumnDefinition{Name: name})
	}
	for _, c := range items[0].columns {
		c.Name = plain(c.Name)
		table.ColumnDefinitions = append(table.ColumnDefinitions, c)
	}
	for _, it := range items {
		_, leading := lead(it)
		cells := make([]any, len(table.ColumnDefinitions))
		copy(cells, append(leading, it.cells...))
		for i, cell := range cells {
			if cell != nil {
				cells[i] = plain(fmt.Sprint(cell))
			}
		}
		labels := map[string]string{}
		for key, value := range it.object.GetLabels() {
			labels[plain(key)] = plain(value)
		}
		labelled := &unstructured.Unstructured{}
		labelled.SetLabels(labels)
		table.Rows = append(table.Rows, metav1.TableRow{Cells: cells, Object: runtime.RawExtension{Object: labelled}})
	}
	return table
}

// plain keeps a member's text in its cell, and out of the terminal's controls.
func plain(text string) string {
	return output.Escape(text, func(r rune) bool { return !unicode.IsControl(r) })
}

// withColumns returns a write that puts these columns in place of the servers'. A column without a path has the kind and the name.
func (t *tables) withColumns(columns []column) func([]item) error {
	var definitions []metav1.TableColumnDefinition
	for _, c := range columns {
		definitions = append(definitions, metav1.TableColumnDefinition{Name: c.header})
	}
	return func(items []item) error {
		for i, it := range items {
			items[i] = item{member: it.member, event: it.event, object: it.object, columns: definitions}
			for _, c := range columns {
				cell := strings.ToLower(it.kind.String()) + "/" + it.object.GetName()
				if c.path != nil {
					var err error
					if cell, err = c.path.text(it.object); err != nil {
						return fmt.Errorf("the column %s: %w", c.header, err)
					}
				}
				items[i].cells = append(items[i].cells, cell)
			}
		}
		return t.write(items)
	}
}
