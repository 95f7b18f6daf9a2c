package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// Command returns `flyball status`.
func Command() *cobra.Command {
	var cluster flags.Cluster
	var format output.Flag
	var served string
	var expected func() (loop.Slice, error)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which process runs each controller, and what is degraded",
		Long:  "Show, from the Leases, who holds each controller, who stands by, what nobody runs and what is degraded.\nOn a hub, also show the members' stray copies.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := cluster.REST()
			if err != nil {
				return err
			}
			everything, err := expected()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
			defer cancel()
			report, err := Read(ctx, config, everything)
			if err != nil {
				return err
			}
			if served != "" {
				report.Narrow(served)
			}
			report.Federation = findStrays(ctx, config, served)
			return output.Print(cmd.OutOrStdout(), format, report, statusText)
		},
	}
	cluster.Add(cmd.Flags())
	expected = AddLeaseNamespace(cmd)
	cmd.Flags().StringVarP(&served, "namespace", "n", "", "show only the holders that serve this namespace")
	format.Add(cmd, "table", "json")
	return cmd
}

// AddLeaseNamespace defines --lease-namespace. expected returns the slice of all default controllers, with its Leases there.
func AddLeaseNamespace(cmd *cobra.Command) (expected func() (loop.Slice, error)) {
	namespace := cmd.Flags().String("lease-namespace", claim.DefaultNamespace, "namespace of the Leases, for a process that may not keep them in kube-system")
	return func() (loop.Slice, error) {
		_, everything, err := new(flags.Slice).One()
		everything.LeaseNamespace = *namespace
		return everything, err
	}
}

func statusText(p *output.Page, r Report) {
	slice := map[string]string{}
	var controllers, processes, incumbents [][]string
	for _, process := range r.Processes {
		slice[process.Identity] = process.Slice
		processes = append(processes, []string{
			process.Identity, process.Slice, string(process.State), fmt.Sprint(process.Shards), fmt.Sprint(process.Claims),
			process.Version, process.Renewed.UTC().Format(time.RFC3339),
		})
	}
	for _, c := range r.Controllers {
		state := string(c.State)
		if c.Incumbent != "" {
			state += " (incumbent is live)"
		}
		holders, inSlices := holderLines(c.Holders, slice)
		standbys := slices.Clone(c.Standbys)
		for _, identity := range c.Waiting {
			standbys = append(standbys, identity+" (not ready)")
		}
		controllers = append(controllers, output.Stack([]string{c.Name}, []string{state}, inSlices, holders, standbys)...)
	}
	for _, in := range r.Incumbents {
		incumbents = append(incumbents, []string{in.Lease, string(in.State), in.Holder})
	}
	p.Table(strings.Fields("CONTROLLER STATE SLICE HOLDER STANDBYS"), controllers)
	p.Table(strings.Fields("PROCESS SLICE STATE SHARDS CLAIMS VERSION RENEWED"), processes)
	p.Table([]string{"INCUMBENT'S LEASE", "STATE", "HOLDER"}, incumbents)
	p.Table(strings.Fields("CONTROLLER PROCESS PROBLEM"), problemRows(r.Controllers))
	for _, in := range r.Incumbents {
		missingText(p, in)
	}
	straysText(p, r.Federation)
}

// missingText names the incumbent's controllers that flyball does not run, and says what follows from that.
func missingText(p *output.Page, in Incumbent) {
	if len(in.Missing) == 0 {
		return
	}
	var rows [][]string
	for _, m := range in.Missing {
		rows = append(rows, []string{m.Controller, m.Reason, m.Remedy})
	}
	p.Table([]string{"MISSING FOR " + in.Lease, "REASON", "REMEDY"}, rows)
	if in.State == Foreign {
		p.Line("flyball cannot run these, so it would not replace all of the program that holds that Lease.")
	} else {
		p.Line("flyball does not run these, so the program that it replaces may take that Lease at any time.")
	}
}

// problemRows states once a problem that several controllers share, such as a wait for the incumbent.
func problemRows(controllers []Controller) (rows [][]string) {
	var problems []Problem
	sharing := map[Problem][]string{}
	for _, c := range controllers {
		for _, problem := range c.Problems {
			if sharing[problem] == nil {
				problems = append(problems, problem)
			}
			sharing[problem] = append(sharing[problem], c.Name)
		}
	}
	for _, problem := range problems {
		who := sharing[problem][0]
		if more := len(sharing[problem]) - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		rows = append(rows, []string{who, problem.Process, problem.Subject + ": " + problem.Message})
	}
	return rows
}

// holderLines names each holder once, with its ranges if there are several, and its slice.
func holderLines(holders []string, slice map[string]string) (lines, inSlices []string) {
	for first, holder := range holders {
		if slices.Index(holders, holder) < first {
			continue
		}
		line := cmp.Or(holder, "nobody")
		if len(holders) > 1 {
			var ranges []string
			for i := range holders {
				if holders[i] == holder {
					ranges = append(ranges, fmt.Sprint(i))
				}
			}
			line += fmt.Sprintf(" (%s of %d)", strings.Join(ranges, ","), len(holders))
		}
		lines = append(lines, line)
		inSlices = append(inSlices, slice[holder])
	}
	return lines, inSlices
}
