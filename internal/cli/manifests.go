package cli

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/internal/manifest"
	"github.com/flyball-io/flyball/internal/version"
)

func manifestsCommand() *cobra.Command {
	var f roleFlags
	var image string
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print everything that deploys the slices",
		Long: `Print the namespace and, for each slice, its account, roles, FlowSchema, config and Deployment.
The cluster is read only for controllers that work on whatever kinds it serves.

Files that the settings name come from the slice's "mounts". Something must already run the
cluster's Deployments and ReplicaSets, or these pods are never made.`,
		Example: "  flyball manifests --config=flyball.yaml --image=registry.example.com/flyball:v1 | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
				return fmt.Errorf("--image must name a container image, not %q", image)
			}
			config, chosen, objects, err := f.roles(cmd)
			if err != nil {
				return err
			}
			text, err := yaml.Marshal(config)
			if err != nil {
				return err
			}
			for _, slice := range chosen {
				s := config.Slices[slices.IndexFunc(config.Slices, func(s manager.SliceConfig) bool { return s.Name == slice.Name })]
				objects = append(objects, manifest.Deployment{Slice: slice, Config: text, Image: image, Replicas: s.Replicas, Mounts: s.Mounts}.Objects()...)
			}
			return manifest.Write(cmd.OutOrStdout(), objects)
		},
	}
	f.add(cmd)
	// A tag cannot hold the + of a module's version.
	cmd.Flags().StringVar(&image, "image", "flyball:"+strings.ReplaceAll(version.String(), "+", "-"), "container image whose entry point is flyball")
	return cmd
}
