package get

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/document"
)

// memberAnnotation says where an object that is printed whole is from.
const memberAnnotation = "flyball.io/member"

const formats = "wide, name, json, yaml, kyaml, or with =TEXT or -file=FILE: custom-columns, jsonpath, go-template; or jsonpath-as-json=TEXT"

// format holds kubectl's flags for printing.
type format struct {
	output, template, sortBy                    string
	labelColumns                                []string
	noHeaders, showLabels, showKind, showEvents bool
	showManagedFields, allowMissingKeys         bool
}

func (f *format) addFlags(fs *pflag.FlagSet) {
	fs.StringVarP(&f.output, "output", "o", "", formats)
	fs.StringVar(&f.template, "template", "", "the text or the file of a template, in place of =TEXT or =FILE")
	fs.StringVar(&f.sortBy, "sort-by", "", "sort all members' objects by a JSONPath, such as .metadata.name")
	fs.StringSliceVarP(&f.labelColumns, "label-columns", "L", nil, "labels to show as columns")
	fs.BoolVar(&f.noHeaders, "no-headers", false, "print no header")
	fs.BoolVar(&f.showLabels, "show-labels", false, "show all labels in the last column")
	fs.BoolVar(&f.showKind, "show-kind", false, "put each object's kind before its name")
	fs.BoolVar(&f.showEvents, "output-watch-events", false, "with a watch, say whether each object was added, modified or deleted")
	fs.BoolVar(&f.showManagedFields, "show-managed-fields", false, "keep managedFields in objects that are printed whole")
	fs.BoolVar(&f.allowMissingKeys, "allow-missing-template-keys", true, "let a template name a field that an object lacks")
}

// printer prints items in one format.
type printer struct {
	// tables means that it needs the servers' columns, and streams that print can be called more than once.
	tables, streams bool
	sortBy          *path
	write           func([]item) error
}

func (p *printer) print(items []item) error {
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.member, b.member) })
	if p.sortBy != nil {
		if err := p.sortBy.sort(items); err != nil {
			return fmt.Errorf("--sort-by: %w", err)
		}
	}
	return p.write(items)
}

func (f format) newPrinter(out io.Writer, q query) (p *printer, err error) {
	p = &printer{streams: f.sortBy == ""}
	if f.sortBy != "" {
		if p.sortBy, err = parsePath(f.sortBy); err != nil {
			return nil, fmt.Errorf("--sort-by: %w", err)
		}
	}
	name, text, fromFile, err := f.parseOutput()
	if err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	p.tables = name == "" || name == "wide"
	if !p.tables && (f.showLabels || len(f.labelColumns) > 0) {
		return nil, errors.New("--show-labels and --label-columns are only for the default output and wide")
	}
	t := newTables(out, f)
	switch name {
	case "", "wide":
		t.withNamespace = q.allNamespaces
		p.write = t.write
	case "name":
		t.noHeaders = true
		p.write = t.withColumns([]column{{}})
	case "custom-columns":
		columns, err := parseColumns(text, fromFile)
		if err != nil {
			return nil, fmt.Errorf("--output: %w", err)
		}
		p.write = t.withColumns(columns)
	default:
		whole, err := f.objectPrinter(name, text)
		if err != nil {
			return nil, fmt.Errorf("--output: %w", err)
		}
		p.streams = q.watch
		p.write = func(items []item) error { return f.writeObjects(out, whole, items, q.watch) }
	}
	return p, nil
}

// parseOutput returns the name of the format without -file, and its text.
func (f format) parseOutput() (name, text string, fromFile bool, _ error) {
	name, text, _ = strings.Cut(f.output, "=")
	text = cmp.Or(text, f.template)
	switch {
	case name == "template" || (name == "" && text != ""):
		name = "go-template"
	case name == "templatefile":
		name = "go-template-file"
	}
	base, fromFile := strings.CutSuffix(name, "-file")
	takesText := slices.Contains([]string{"custom-columns", "jsonpath", "jsonpath-as-json", "go-template"}, base)
	plain := slices.Contains([]string{"", "wide", "name", "json", "yaml", "kyaml"}, name)
	switch {
	case !takesText && !plain:
		return "", "", false, fmt.Errorf("%q is not one of %s", name, formats)
	case takesText != (text != ""):
		return "", "", false, fmt.Errorf("%q does not fit; the formats are %s", f.output, formats)
	case fromFile:
		content, err := os.ReadFile(text)
		return base, strings.TrimPrefix(string(content), "\ufeff"), true, err
	}
	return base, text, false, nil
}

func (f format) objectPrinter(name, text string) (printers.ResourcePrinter, error) {
	switch name {
	case "json":
		return &printers.JSONPrinter{}, nil
	case "yaml":
		return throughYAML(&printers.YAMLPrinter{}), nil
	case "kyaml":
		return throughYAML(&printers.KYAMLPrinter{}), nil
	case "go-template":
		p, err := printers.NewGoTemplatePrinter([]byte(text))
		if err == nil {
			p.AllowMissingKeys(f.allowMissingKeys)
		}
		return p, err
	}
	p, err := printers.NewJSONPathPrinter(text)
	if err == nil {
		p.AllowMissingKeys(f.allowMissingKeys)
		p.EnableJSONOutput(name == "jsonpath-as-json")
	}
	return p, err
}

// throughYAML hands a printer the object as YAML. Its own conversion fails on some characters, and so one object would hide all.
func throughYAML(p printers.ResourcePrinter) printers.ResourcePrinterFunc {
	return func(obj runtime.Object, w io.Writer) error {
		text, err := document.Marshal(obj)
		if err != nil {
			return err
		}
		return p.PrintObj(&runtime.Unknown{Raw: text}, w)
	}
}

// writeObjects prints one List or, in a watch, each object by itself.
func (f format) writeObjects(out io.Writer, p printers.ResourcePrinter, items []item, singly bool) error {
	objects := []any{}
	for _, it := range items {
		it.object.SetAnnotations(labels.Merge(it.object.GetAnnotations(), labels.Set{memberAnnotation: it.member}))
		if !f.showManagedFields {
			it.object.SetManagedFields(nil)
		}
		if f.showEvents {
			objects = append(objects, map[string]any{"apiVersion": "v1", "kind": metav1.WatchEventKind, "type": string(it.event), "object": it.object.Object})
		} else {
			objects = append(objects, it.object.Object)
		}
	}
	if !singly {
		objects = []any{map[string]any{"apiVersion": "v1", "kind": "List", "metadata": map[string]any{"resourceVersion": ""}, "items": objects}}
	}
	for _, object := range objects {
		var text bytes.Buffer
		if err := p.PrintObj(&unstructured.Unstructured{Object: object.(map[string]any)}, &text); err != nil {
			return err
		}
		// JSON has escaped all controls but DEL and those above it. It reads their escapes as the same characters, but not DEL's.
		harmless := func(r rune) bool { return !unicode.IsControl(r) || r == '\n' || r == '\t' || r == unicode.MaxASCII }
		if _, err := io.WriteString(out, output.Escape(text.String(), harmless)); err != nil {
			return err
		}
	}
	return nil
}
