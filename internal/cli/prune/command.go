package prune

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// Command returns `flyball prune`.
func Command() *cobra.Command {
	var cluster flags.Cluster
	var format output.Flag
	var search Search
	var r request
	cmd := &cobra.Command{
		Use:   "prune [RESOURCE/NAME...]",
		Short: "List the copies that have no original or are newer than it, and remove them on request",
		Long: `List the copies in the members that have no original on the hub, or are newer than it, as after a restore.
Without --delete or --revert it changes nothing. It reads the members with the credentials that the hub keeps.

The exit status is 1 if a member could not be searched or a change failed.`,
		Example: `  flyball prune
  flyball prune --delete --member paris -n shop
  flyball prune --revert -n shop deployments.apps/web`,
		RunE: func(cmd *cobra.Command, names []string) error {
			r.named = len(names) > 0
			if err := check(r, search, names); err != nil {
				return err
			}
			config, err := cluster.REST()
			if err != nil {
				return err
			}
			h, report, err := find(cmd.Context(), config, search)
			if err != nil {
				return err
			}
			if r.named {
				if report.Strays, err = pick(report, names); err != nil {
					return err
				}
			}
			failed := false
			if r.delete || r.revert {
				failed = h.carryOut(cmd.Context(), r, report.Strays)
			}
			if err := output.Print(cmd.OutOrStdout(), format, report, r.text); err != nil {
				return err
			}
			if failed || len(report.Unsearched) > 0 {
				return output.ExitStatus(1)
			}
			return nil
		},
	}
	fs := cmd.Flags()
	cluster.Add(fs)
	fs.StringVar(&search.Member, "member", "", "look only in this member")
	fs.StringVarP(&search.Namespace, "namespace", "n", "", "look only at this namespace and what is in it")
	fs.DurationVar(&search.Timeout, "timeout", time.Minute, "how long the search of a member may take")
	fs.BoolVar(&r.delete, "delete", false, "delete the copies that have no original")
	fs.BoolVar(&r.data, "delete-data", false, "with --delete, also Namespaces, claims, volumes, CRDs and workloads that may own claims")
	fs.StringVar(&r.fromHub, "from-hub", "", "with --delete, also the copies of the hub with this ID, which is gone")
	fs.BoolVar(&r.revert, "revert", false, "let originals overwrite their newer copies, in every member")
	cmd.MarkFlagsMutuallyExclusive("revert", "member")
	format.Add(cmd, "table", "json")
	return cmd
}

func check(r request, search Search, names []string) error {
	if !r.delete && (r.data || r.fromHub != "") {
		return errors.New("--delete-data and --from-hub need --delete")
	}
	if search.Timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	for _, name := range names {
		if resource, object, _ := strings.Cut(name, "/"); resource == "" || object == "" {
			return fmt.Errorf("%q: name a copy as the list does, such as deployments.apps/web", name)
		}
	}
	return nil
}

func (s Stray) object() string { return s.Resource + "/" + s.Name }

// pick returns the strays with the names. Each name must be that of some, all in one namespace.
func pick(report Report, names []string) ([]Stray, error) {
	picked := slices.DeleteFunc(report.Strays, func(s Stray) bool { return !slices.Contains(names, s.object()) })
	namespaces := map[string]string{}
	for _, s := range picked {
		if other, seen := namespaces[s.object()]; seen && other != s.Namespace {
			return nil, fmt.Errorf("%s is a stray in both %s and %s; choose with --namespace", s.object(), other, s.Namespace)
		}
		namespaces[s.object()] = s.Namespace
	}
	for _, name := range names {
		if _, found := namespaces[name]; !found && len(report.Unsearched) == 0 {
			return nil, fmt.Errorf("%q is not among the strays; name a copy as `flyball prune` lists it", name)
		}
	}
	return picked, nil
}

func (r request) text(p *output.Page, report Report) {
	report.Text(p)
	switch {
	case len(report.Strays) == 0 && len(report.Unsearched) == 0:
		p.Line("No member has a stray copy.")
	case len(report.Strays) > 0 && !r.delete && !r.revert:
		p.Line("")
		p.Line("Nothing was changed. Apply the originals to keep these, or use --delete or --revert.")
	}
}

// Text adds the report's tables, which is nothing if all is well.
func (report Report) Text(p *output.Page) {
	header := []string{"MEMBER", "NAMESPACE", "STRAY COPY", "WHY"}
	acted := slices.ContainsFunc(report.Strays, func(s Stray) bool { return s.Outcome != "" })
	if acted {
		header = append(header, "OUTCOME")
	}
	var strays, unsearched [][]string
	for _, s := range report.Strays {
		strays = append(strays, []string{s.Member, s.Namespace, s.object(), s.why(), s.Outcome}[:len(header)])
	}
	for _, u := range report.Unsearched {
		unsearched = append(unsearched, []string{u.Member, u.Error})
	}
	p.Table(header, strays)
	p.Table([]string{"NOT SEARCHED FOR STRAYS", "WHY"}, unsearched)
}
