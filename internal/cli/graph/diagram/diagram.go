// Package diagram draws the dependencies of graphs. In every format, what a user wrote stays text.
package diagram

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/composition/graph"
)

// Graph is a definition's name and what it compiles to.
type Graph struct {
	Name string
	*graph.Graph
}

func (g Graph) title() string { return visible(g.Name + " (" + g.Instances.Kind + ")") }

// caption says what a node is.
func caption(n *graph.Node) string {
	words := []string{n.Kind.Kind}
	if n.External {
		words = append(words, "external")
	}
	if n.Collection {
		words = append(words, "collection")
	}
	if n.Conditional() {
		words = append(words, "conditional")
	}
	return visible(strings.Join(words, ", "))
}

// visible spells out the characters that would move a cursor or end a line.
func visible(text string) string { return output.Escape(text, unicode.IsPrint) }

// Tree draws for a terminal. A node stands once, under the last of its dependencies, and names the others.
func Tree(graphs []Graph) string {
	var b strings.Builder
	for i, g := range graphs {
		if i > 0 {
			b.WriteString("\n")
		}
		position := map[*graph.Node]int{}
		under := map[*graph.Node][]*graph.Node{}
		for at, n := range g.Nodes {
			var parent *graph.Node
			if len(n.DependsOn) > 0 {
				parent = slices.MaxFunc(n.DependsOn, func(x, y *graph.Node) int { return position[x] - position[y] })
			}
			position[n] = at
			under[parent] = append(under[parent], n)
		}
		b.WriteString(g.title() + "\n")
		branch(&b, under, nil, "")
	}
	return b.String()
}

func branch(b *strings.Builder, under map[*graph.Node][]*graph.Node, parent *graph.Node, indent string) {
	for i, n := range under[parent] {
		fork, stem := "├── ", "│   "
		if i == len(under[parent])-1 {
			fork, stem = "└── ", "    "
		}
		fmt.Fprintf(b, "%s%s%s (%s)", indent, fork, n.ID, caption(n))
		lead := ", also after "
		for _, d := range n.DependsOn {
			if d != parent {
				b.WriteString(lead + d.ID)
				lead = ", "
			}
		}
		b.WriteString("\n")
		branch(b, under, n, indent+stem)
	}
}

// key names a node in Mermaid and DOT. An id is letters and digits, and the prefix keeps it from being a keyword.
func key(g int, n *graph.Node) string { return fmt.Sprintf("g%d_%s", g, n.ID) }

// Mermaid draws a flowchart. An arrow leads from a node to each node that depends on it.
func Mermaid(graphs []Graph) string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for i, g := range graphs {
		fmt.Fprintf(&b, "  subgraph g%d[\"%s\"]\n", i, mermaidText(g.title()))
		for _, n := range g.Nodes {
			shape := `["%s<br/>%s"]`
			if n.External {
				shape = `(["%s<br/>%s"])`
			}
			fmt.Fprintf(&b, "    %s%s\n", key(i, n), fmt.Sprintf(shape, n.ID, mermaidText(caption(n))))
			for _, d := range n.DependsOn {
				fmt.Fprintf(&b, "    %s --> %s\n", key(i, d), key(i, n))
			}
		}
		b.WriteString("  end\n")
	}
	return b.String()
}

// mermaidText writes as an entity whatever Mermaid, Markdown or HTML could read as syntax.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ,.-()", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

var dotText = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace

// DOT draws for Graphviz, with the arrows of Mermaid.
func DOT(graphs []Graph) string {
	var b strings.Builder
	b.WriteString("digraph {\n  node [shape=box];\n")
	for i, g := range graphs {
		fmt.Fprintf(&b, "  subgraph cluster_%d {\n    label=\"%s\";\n", i, dotText(g.title()))
		for _, n := range g.Nodes {
			var style string
			if n.External {
				style = ", style=rounded"
			}
			fmt.Fprintf(&b, "    %s [label=\"%s\\n%s\"%s];\n", key(i, n), n.ID, dotText(caption(n)), style)
			for _, d := range n.DependsOn {
				fmt.Fprintf(&b, "    %s -> %s;\n", key(i, d), key(i, n))
			}
		}
		b.WriteString("  }\n")
	}
	b.WriteString("}\n")
	return b.String()
}
