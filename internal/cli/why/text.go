package why

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
)

// The terminal's codes for styles.
const bold, red, green, yellow, cyan = "1", "31", "32", "33", "36"

var verdicts = map[diagnosis.State]struct{ words, style string }{
	diagnosis.Healthy: {"is healthy", green},
	diagnosis.Waiting: {"is waiting", yellow},
	diagnosis.Failed:  {"has failed", red},
	diagnosis.Unknown: {"is unknown", yellow},
}

// Text draws what Explain returned as a tree.
func Text(f diagnosis.Finding, color bool) string {
	t := &tree{color: color}
	verdict := verdicts[f.State]
	fmt.Fprintf(t, "%s %s: %s\n", t.paint(bold, f.Subject), t.paint(verdict.style, verdict.words), f.Message)
	t.branch(f, "", f.Object)
	return t.String()
}

type tree struct {
	strings.Builder
	color bool
}

func (t *tree) paint(style, text string) string {
	if !t.color {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// branch draws what is under a finding. place is the nearest object above, whose namespace and cluster are not repeated.
func (t *tree) branch(f diagnosis.Finding, indent string, place diagnosis.Ref) {
	for i, cause := range f.Causes {
		twig, trunk := "├─ ", "│  "
		if i == len(f.Causes)-1 && f.Omitted == 0 {
			twig, trunk = "└─ ", "   "
		}
		head := t.paint(bold, cause.Subject)
		ns := cause.Object.Namespace
		implied := ns == place.Namespace || (place.Kind == "Namespace" && ns == place.Name)
		if ns != "" && !implied {
			head += " in the namespace " + ns
		}
		if member := cause.Object.Member; member != "" && member != place.Member {
			head += " in " + member
		}
		if cause.Alike > 0 {
			head += fmt.Sprintf(" and %d more like it", cause.Alike)
		}
		if cause.State == diagnosis.Unknown {
			head += ": " + t.paint(yellow, "unknown")
		}
		fmt.Fprintf(t, "%s%s: %s\n", indent+twig, head, cause.Message)
		t.branch(cause, indent+trunk, cmp.Or(cause.Object, place))
	}
	if f.Omitted > 0 {
		fmt.Fprintf(t, "%s└─ and %d more, not shown\n", indent, f.Omitted)
	}
	if f.Advice != "" {
		fmt.Fprintf(t, "%s%s\n", indent, t.paint(cyan, "→ "+f.Advice))
	}
}
