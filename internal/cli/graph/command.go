// Package graph is `flyball graph`, which draws the dependencies of definitions.
package graph

import (
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/graph/diagram"
	"github.com/flyball-io/flyball/internal/cli/render"
	"github.com/flyball-io/flyball/internal/composition/graph"
)

var drawers = map[string]func([]diagram.Graph) string{"tree": diagram.Tree, "mermaid": diagram.Mermaid, "dot": diagram.DOT}

// Command returns `flyball graph`.
func Command() *cobra.Command {
	var files []string
	var format string
	cmd := &cobra.Command{
		Use:   "graph -f DEFINITION",
		Short: "Draw the dependencies of ResourceGraphDefinitions",
		Long:  "Draw the dependencies of each ResourceGraphDefinition in the input. It needs no cluster, and seldom the CRDs of the kinds used.",
		Example: `  flyball graph -f webapp.yaml
  kubectl get rgd -o yaml | flyball graph -f - -o dot | dot -Tsvg > graphs.svg`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			draw, ok := drawers[format]
			if !ok {
				return fmt.Errorf("--output must be tree, mermaid or dot, not %q", format)
			}
			library, err := render.ReadLibrary(cmd, files, graph.Options{AllowOmit: true, MaxDimensions: math.MaxInt})
			if err != nil {
				return err
			}
			var graphs []diagram.Graph
			for _, d := range library.Definitions {
				g, err := library.Outline(d)
				if err != nil {
					return err
				}
				graphs = append(graphs, diagram.Graph{Name: d.Name, Graph: g})
			}
			_, err = io.WriteString(cmd.OutOrStdout(), draw(graphs))
			return err
		},
	}
	render.AddFilesFlag(cmd, &files)
	cmd.Flags().StringVarP(&format, "output", "o", "tree", "tree, mermaid or dot")
	return cmd
}
