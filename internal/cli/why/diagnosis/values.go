package diagnosis

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// mostValues bounds the paths of one expression, and the entries of one value, that are shown.
const mostValues = 4

const pathStep = `\s*\.\??(\w+)(\()?|\[\??(\d+)\]|\[\??["']([^"']*)["']\]`

var (
	stepPattern = regexp.MustCompile(pathStep)
	pathPattern = regexp.MustCompile(`(?:^|[^\w."'])([a-z]\w*)((?:` + pathStep + `)+)`)
)

// presentValues describes the present value of each path into a node that the expression has, and returns those nodes.
// own is the node that the expression belongs to.
func presentValues(source string, own Node, all []Node) (values []string, sources []Node) {
	for rest := source; len(values) < mostValues; {
		m := pathPattern.FindStringSubmatchIndex(rest)
		if m == nil {
			break
		}
		variable, steps := rest[m[2]:m[3]], rest[m[4]:m[5]]
		rest = rest[m[3]:]
		n := own
		if i := slices.IndexFunc(all, func(n Node) bool { return n.Node.ID == variable }); i >= 0 {
			n = all[i]
		} else if variable != "each" {
			continue
		}
		path := variable
		var keys []string
		for _, step := range stepPattern.FindAllStringSubmatch(steps, -1) {
			if isCall := step[2] != ""; isCall {
				break
			}
			path += strings.TrimSpace(step[0])
			keys = append(keys, step[1]+step[3]+step[4])
		}
		if value := path + " " + n.valueAt(keys, variable == "each"); !slices.Contains(values, value) {
			values = append(values, value)
		}
		if !slices.ContainsFunc(sources, func(s Node) bool { return s.Node == n.Node }) {
			sources = append(sources, n)
		}
	}
	return values, sources
}

// valueAt describes the value at a path from the node or, with each, from every one of its objects.
func (n Node) valueAt(keys []string, each bool) string {
	var roots []any
	for _, obj := range n.Live {
		roots = append(roots, obj.Object)
	}
	if n.Node.Collection && !each {
		roots = []any{roots}
	}
	counts := map[string]int{}
	for _, root := range roots {
		counts[describeValue(lookUp(root, keys), n.Node.Secret)]++
	}
	words := slices.Sorted(maps.Keys(counts))
	for i, w := range words {
		if each {
			words[i] = fmt.Sprintf("%s in %d", w, counts[w])
		}
	}
	return firstFew(words)
}

func lookUp(value any, keys []string) any {
	for _, key := range keys {
		switch outer := value.(type) {
		case map[string]any:
			value = outer[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i >= len(outer) {
				return nil
			}
			value = outer[i]
		default:
			return nil
		}
	}
	return value
}

func describeValue(value any, secret bool) string {
	if value == nil {
		return "is not set"
	}
	if secret {
		return "is set, and is not shown because it could hold what a Secret does"
	}
	switch value := value.(type) {
	case map[string]any:
		return "has the keys {" + firstFew(slices.Sorted(maps.Keys(value))) + "}"
	case []any:
		var states []string
		for _, c := range conditionsOf(&unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": value}}}) {
			if c.name != "" && c.status != "" {
				states = append(states, c.name+"="+c.status)
			}
		}
		if len(states) > 0 {
			return "is [" + strings.Join(states, ", ") + "]"
		}
		return fmt.Sprintf("is a list of %d", len(value))
	case string:
		return fmt.Sprintf("is %q", value)
	}
	return fmt.Sprintf("is %v", value)
}

func firstFew(words []string) string {
	if len(words) > mostValues {
		words = append(words[:mostValues], "…")
	}
	return strings.Join(words, ", ")
}
