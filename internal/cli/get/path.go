package get

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// path is a JSONPath of --sort-by or of a custom column, where the braces and the first dot may be left out.
type path struct{ *jsonpath.JSONPath }

func parsePath(text string) (*path, error) {
	if inner, braced := strings.CutPrefix(text, "{"); braced {
		text = strings.TrimSuffix(inner, "}")
	}
	if text == "" {
		return nil, errors.New("a path is empty")
	}
	p := &path{jsonpath.New("path").AllowMissingKeys(true)}
	return p, p.Parse("{." + strings.TrimPrefix(text, ".") + "}")
}

// text returns the values at the path, with commas between them.
func (p *path) text(obj *unstructured.Unstructured) (string, error) {
	results, err := p.FindResults(obj.Object)
	var values []string
	for _, value := range slices.Concat(results...) {
		values = append(values, fmt.Sprint(value.Interface()))
	}
	if len(values) == 0 {
		return none, err
	}
	return strings.Join(values, ","), err
}

const none = "<none>"

// sort puts first the items that lack the field, then numbers and quantities by their size, and then other text.
func (p *path) sort(items []item) error {
	type key struct {
		rank   int
		amount resource.Quantity
		text   string
	}
	keys := map[*unstructured.Unstructured]key{}
	for _, it := range items {
		text, err := p.text(it.object)
		if err != nil {
			return err
		}
		if amount, ok := quantity(text); ok {
			keys[it.object] = key{rank: 1, amount: amount}
		} else if text != none {
			keys[it.object] = key{rank: 2, text: text}
		}
	}
	if len(keys) == 0 && len(items) > 0 {
		return errors.New("no object has that field")
	}
	slices.SortStableFunc(items, func(a, b item) int {
		x, y := keys[a.object], keys[b.object]
		return cmp.Or(cmp.Compare(x.rank, y.rank), x.amount.Cmp(y.amount), cmp.Compare(x.text, y.text))
	})
	return nil
}

// amountPattern leaves out long exponents, such as a hash may look like, which would take hours to compare.
var amountPattern = regexp.MustCompile(`^[-+]?[0-9.]{1,30}([a-zA-Z]{0,2}|e[-+]?[0-9]{1,2})$`)

func quantity(text string) (_ resource.Quantity, ok bool) {
	if !amountPattern.MatchString(text) {
		return resource.Quantity{}, false
	}
	amount, err := resource.ParseQuantity(text)
	return amount, err == nil
}

type column struct {
	header string
	path   *path
}

// parseColumns reads HEADER:PATH,... or, from a file, a line of headers and a line of paths.
func parseColumns(text string, fromFile bool) (columns []column, _ error) {
	var headers, paths []string
	if fromFile {
		first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
		headers, paths = strings.Fields(first), strings.Fields(rest)
	} else {
		for spec := range strings.SplitSeq(text, ",") {
			header, path, _ := strings.Cut(spec, ":")
			headers, paths = append(headers, header), append(paths, path)
		}
	}
	if len(headers) == 0 || len(headers) != len(paths) {
		return nil, errors.New("the file needs a line of headers, and a line with a path for each")
	}
	for i, header := range headers {
		path, err := parsePath(paths[i])
		if err != nil {
			return nil, fmt.Errorf("the column %q is not HEADER:PATH: %w", header, err)
		}
		columns = append(columns, column{header, path})
	}
	return columns, nil
}
