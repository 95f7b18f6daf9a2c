// Package output prints what commands answer, as JSON or as text that is safe for a terminal.
package output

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

// Flag is -o. Its first format is the default.
type Flag struct {
	format  string
	formats []string
}

func (f *Flag) Add(cmd *cobra.Command, formats ...string) {
	f.format, f.formats = formats[0], formats
	cmd.Flags().VarP(f, "output", "o", strings.Join(formats, " or "))
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

func (f *Flag) String() string { return f.format }

func (*Flag) Type() string { return "format" }

func (f *Flag) Set(format string) error {
	if !slices.Contains(f.formats, format) {
		return fmt.Errorf("it must be %s", strings.Join(f.formats, " or "))
	}
	f.format = format
	return nil
}

// Print prints the report as JSON if the flag asks for that, and otherwise calls text.
func Print[T any](w io.Writer, f Flag, report T, text func(*Page, T)) error {
	if f.format == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	var p Page
	text(&p, report)
	_, err := p.WriteTo(w)
	return err
}

// Page is text for a terminal.
type Page struct{ bytes.Buffer }

func (p *Page) Line(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Table adds aligned columns, set off from what came before. With no rows it adds nothing.
func (p *Page) Table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if p.Len() > 0 {
		p.Line("")
	}
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			row[i] = Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A buffer takes every write.
}

// Printable keeps text from the cluster on its line, and out of the terminal's controls.
func Printable(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return strconv.Quote(s)
	}
	return s
}

// EscapeControls keeps what an error quotes out of the terminal's controls. An error may have several lines.
func EscapeControls(s string) string {
	return Escape(s, func(r rune) bool { return !unicode.IsControl(r) || r == '\n' || r == '\t' })
}

// Escape writes each character that is not harmless as Go would, such as \x1b.
func Escape(s string, harmless func(rune) bool) string {
	var out strings.Builder
	for _, r := range s {
		if harmless(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Count returns the number with the noun, in the plural unless the number is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Stack returns the rows of one entry whose cells may take several lines.
func Stack(cells ...[]string) [][]string {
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

// ExitStatus ends a command that has printed its own answer.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }
