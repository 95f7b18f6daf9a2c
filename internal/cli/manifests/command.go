// Package manifests is `flyball manifests`, which prints everything that deploys the slices.
package manifests

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/manifests/manifest"
	"github.com/flyball-io/flyball/internal/cli/rbac"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/document"
)

// Command returns `flyball manifests`.
func Command() *cobra.Command {
	var f rbac.RoleFlags
	var image, valuesPath string
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print everything that deploys the slices",
		Long: `Print the namespace and, for each slice, its account, roles, FlowSchema, config, quota,
disruption budget and Deployment. The cluster is read only for controllers that work on whatever
kinds it serves.

Files that the settings name come from the slice's "mounts". Something must already run the
cluster's Deployments and ReplicaSets, or these pods are never made.

The file of --values has the chart's keys for pods, such as resources, env, tolerations,
priorityClassName and serviceMonitor: at the top for all slices, and under slices.NAME for one.`,
		Example: "  flyball manifests --config=flyball.yaml --image=registry.example.com/flyball:v1 | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := manifest.CheckImage(image); err != nil {
				return err
			}
			cfg, chosen, objects, err := f.Roles(cmd)
			if err != nil {
				return err
			}
			values, err := loadValues(valuesPath, cfg)
			if err != nil {
				return fmt.Errorf("--values: %w", err)
			}
			text, err := document.Marshal(cfg)
			if err != nil {
				return err
			}
			if err := manifest.ValidateConfig(text); err != nil {
				return err
			}
			for _, slice := range chosen {
				s := cfg.Slice(slice.Name)
				deployment := manifest.Deployment{Slice: slice, Config: text, Image: image, Replicas: s.Replicas, Mounts: s.Mounts, Values: values.For(s.Name)}
				deployment.AnnotateAccount(objects)
				objects = append(objects, deployment.Objects()...)
			}
			return manifest.Write(cmd.OutOrStdout(), objects)
		},
	}
	f.Add(cmd)
	cmd.Flags().StringVar(&image, "image", manifest.DefaultImage(), "container image whose entry point is flyball")
	cmd.Flags().StringVar(&valuesPath, "values", "", "file that fits the pods to the cluster, with the chart's keys for pods")
	return cmd
}

// loadValues reads the file, if one is named. It may have values for any slice of the config, chosen or not.
func loadValues(path string, cfg *config.Config) (manifest.ValuesFile, error) {
	var values manifest.ValuesFile
	if path == "" {
		return values, nil
	}
	if err := document.Load(path, &values); err != nil {
		return values, err
	}
	if err := values.Validate(cfg.SliceNames()); err != nil {
		return values, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}
