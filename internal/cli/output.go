package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
)

// outputFlag is -o. Its first format is the default.
type outputFlag struct {
	format  string
	formats []string
}

func (f *outputFlag) add(cmd *cobra.Command, formats ...string) {
	f.format, f.formats = formats[0], formats
	cmd.Flags().VarP(f, "output", "o", strings.Join(formats, " or "))
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

func (f *outputFlag) String() string { return f.format }

func (*outputFlag) Type() string { return "format" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.formats, format) {
		return fmt.Errorf("it must be %s", strings.Join(f.formats, " or "))
	}
	f.format = format
	return nil
}

// printReport prints the report as JSON, or as text puts it.
func printReport[T any](w io.Writer, f outputFlag, report T, text func(*page, T)) error {
	if f.format == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	var p page
	text(&p, report)
	_, err := p.WriteTo(w)
	return err
}

// page is text for a terminal.
type page struct{ bytes.Buffer }

func (p *page) line(format string, args ...any) {
	p.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

// table adds aligned columns, set off from what came before. With no rows it adds nothing.
func (p *page) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if p.Len() > 0 {
		p.line("")
	}
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			row[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A buffer takes every write.
}

// printable keeps text from the cluster on its line, and out of the terminal's controls.
func printable(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return strconv.Quote(s)
	}
	return s
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// stack returns the rows of one entry whose cells may take several lines.
func stack(cells ...[]string) [][]string {
	rows := [][]string{make([]string, len(cells))}
	for column, lines := range cells {
		for i, line := range lines {
			if i == len(rows) {
				rows = append(rows, slices.Repeat([]string{" "}, len(cells)))
			}
			rows[i][column] = line
		}
	}
	return rows
}
