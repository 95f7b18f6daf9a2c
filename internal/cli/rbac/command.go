// Package rbac is `flyball rbac`, which prints the roles of slices, and audits identities.
package rbac

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/cli/manifests/manifest"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/frontend/flags"
	"github.com/flyball-io/flyball/internal/manager"
)

// RoleFlags choose the slices whose roles are printed.
type RoleFlags struct {
	cluster flags.Cluster
	slice   flags.Slice
	confine bool
	// definitions are files from which the instance controller's rights follow.
	definitions []string
}

func (f *RoleFlags) Add(cmd *cobra.Command) {
	f.cluster.Add(cmd.Flags())
	f.slice.Add(cmd)
	cmd.Flags().StringArrayVar(&f.definitions, "definitions", nil, "allow graphs only the kinds of the ResourceGraphDefinitions in this file, folder, or - for standard input; repeatable")
	cmd.Flags().BoolVar(&f.confine, "admission-policy", false, "add a ValidatingAdmissionPolicy that confines the garbage collector's patches to owner references and finalizers; it needs a slice of its own")
}

// Command returns `flyball rbac`.
func Command() *cobra.Command {
	var f RoleFlags
	var audit auditFlags
	var chartRole string
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the least roles that slices need, or audit what an identity holds",
		Long: `Print each slice's ServiceAccount, roles and bindings. The cluster is read only for controllers
that work on whatever kinds it serves, such as the garbage collector.

The policy of --admission-policy does not limit deletes, nor patches to admission policies, which no
policy sees: --exclude those kinds. It also refuses a patch that a mutating webhook adds to.

With --audit, compare what an identity holds through RBAC with what the slice needs, and fail if
anything is missing. What every authenticated user has is no surplus. A controller's stock account
in kube-system is audited for that controller alone.`,
		Example: `  flyball rbac --controllers=garbagecollector --slice=gc --admission-policy | kubectl apply -f -
  flyball rbac --controllers=composition --slice=graphs --definitions=definitions/
  flyball rbac --audit --config=flyball.yaml --slice=main
  flyball rbac --audit --service-account=kube-system/generic-garbage-collector`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if audit.on {
				return audit.run(cmd, &f.cluster, &f.slice)
			}
			if i := slices.IndexFunc(auditOnly, cmd.Flags().Changed); i >= 0 {
				return fmt.Errorf("--%s needs --audit", auditOnly[i])
			}
			if chartRole != "" {
				return f.printForChart(cmd, chartRole)
			}
			_, _, objects, err := f.Roles(cmd)
			if err != nil {
				return err
			}
			return manifest.Write(cmd.OutOrStdout(), objects)
		},
	}
	f.Add(cmd)
	audit.add(cmd)
	cmd.Flags().StringVar(&chartRole, "kro-role", "", "with --definitions, print in place of the slices' roles a ClusterRole of this name for the aggregation mode of kro's chart")
	cmd.MarkFlagsMutuallyExclusive("audit", "admission-policy", "kro-role")
	cmd.MarkFlagsMutuallyExclusive("audit", "definitions")
	return cmd
}

// Roles returns the chosen slices, and the objects that give each its rights.
func (f *RoleFlags) Roles(cmd *cobra.Command) (cfg *config.Config, chosen []loop.Slice, objects []kind.Object, err error) {
	cfg, names, err := f.slice.Config()
	if err != nil {
		return nil, nil, nil, err
	}
	for _, name := range names {
		slice, err := manager.Slice(cfg, name)
		if err != nil {
			return nil, nil, nil, err
		}
		chosen = append(chosen, slice)
	}
	if f.confine && !slices.ContainsFunc(chosen, manifest.OnlyCollects) {
		return nil, nil, nil, errors.New("--admission-policy needs a slice that runs the garbage collector alone, since it would refuse any other controller's writes")
	}
	further, err := f.narrow(cmd, cfg, chosen)
	if err != nil {
		return nil, nil, nil, err
	}
	var served *discovery.Snapshot
	for _, slice := range chosen {
		needs := slice.Needs()
		if len(needs.Discovered) > 0 {
			if served == nil {
				_, served, err = f.cluster.Discover(cmd.Context())
				if err != nil {
					return nil, nil, nil, fmt.Errorf("the role of slice %s lists the kinds that the cluster serves: %w", slice.Name, err)
				}
				warnOfUndiscovered(cmd.ErrOrStderr(), served)
			}
			warnOfExclusions(cmd.ErrOrStderr(), slice, served)
		}
		// The policy goes first, so that the account is never without it.
		if f.confine && manifest.OnlyCollects(slice) {
			objects = append(objects, manifest.Confine(slice)...)
		}
		objects = append(objects, needs.Objects(served)...)
	}
	return cfg, chosen, append(objects, further...), nil
}

func warnOfUndiscovered(w io.Writer, served *discovery.Snapshot) {
	for _, gv := range slices.SortedFunc(maps.Keys(served.Failed), func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }) {
		fmt.Fprintf(w, "warning: the kinds of %s are left out, because it does not answer: %s\n", gv, output.Printable(fmt.Sprint(served.Failed[gv])))
	}
}

// warnOfExclusions catches a misspelt exclusion, which would leave the role with rights that it was not meant to have.
// It is no error, since the kind may be installed later.
func warnOfExclusions(w io.Writer, slice loop.Slice, served *discovery.Snapshot) {
	var known []string
	for _, api := range served.APIs {
		known = append(known, api.String())
	}
	for _, excluded := range slice.Exclude {
		if _, ok := served.Resource(excluded); !ok {
			fmt.Fprintf(w, "warning: slice %s excludes an %v\n", slice.Name, suggest.Unknown("resource", excluded.String(), known))
		}
	}
}
