// Package check is `flyball check`, which shows what a take-over would change.
package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/cli/check/forecast"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

type checkFlags struct {
	cluster flags.Cluster
	slice   flags.Slice
	output  output.Flag
	timeout time.Duration
}

// Command returns `flyball check`.
func Command() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check [-- PROGRAM FLAGS...]",
		Short: "Show what a take-over would change, without changing anything",
		Long: `Make one pass over every object, and print the writes in place of sending them. It takes no Lease,
so it works while another controller manager is running. It fails if anything would be created or
deleted, if an update would withdraw rights or ready endpoints, or if anything could not be looked at.

After --, give the command line of kube-controller-manager, kro or federation-controller-manager, to
check exactly what flyball would run with it. The cluster is that command line's, unless
--kubeconfig or --context comes before the --.`,
		Example: `  flyball check -- kube-controller-manager --controllers=*,tokencleaner --root-ca-file=ca.crt
  flyball check --config=flyball.yaml --slice=main`,
		RunE: func(cmd *cobra.Command, args []string) error {
			slice, err := f.choose(cmd, args)
			if err != nil {
				return err
			}
			report, err := f.pass(cmd.Context(), slice)
			if err != nil {
				return err
			}
			if err := output.Print(cmd.OutOrStdout(), f.output, report, checkText); err != nil {
				return err
			}
			switch {
			case report.Count(forecast.Create)+report.Count(forecast.Delete) > 0:
				return errors.New("a take-over would create or delete objects")
			case report.Withdrawals() > 0:
				return errors.New("a take-over would withdraw rights or ready endpoints")
			case len(report.Unknown) > 0:
				return errors.New("not everything could be looked at")
			}
			return nil
		},
	}
	f.cluster.Add(cmd.Flags())
	f.slice.Add(cmd)
	f.output.Add(cmd, "text", "json")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long the pass may take")
	return cmd
}

func (f *checkFlags) pass(ctx context.Context, slice loop.Slice) (none forecast.Report, _ error) {
	if f.timeout <= 0 {
		return none, errors.New("--timeout must be positive")
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	if err := f.mayWatch(ctx, slice); err != nil {
		return none, err
	}
	config, err := f.cluster.REST()
	if err != nil {
		return none, err
	}
	// The controllers would log their writes as done, and client-go the requests that the pass's end cuts short.
	silent := slog.New(slog.DiscardHandler)
	klog.SetSlogLogger(silent)
	engine, err := loop.New(ctx, loop.Options{Slice: slice, REST: config, Log: silent})
	if err != nil {
		return none, err
	}
	forecasts, err := engine.Check(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return none, fmt.Errorf("not finished within --timeout: %w", err)
	}
	return forecast.New(slice, forecasts), err
}

// mayWatch fails at once where the pass would wait for a cache that can never fill.
func (f *checkFlags) mayWatch(ctx context.Context, slice loop.Slice) error {
	conn, served, err := f.cluster.Discover(ctx)
	if err != nil {
		return err
	}
	var needed []rbac.Right
	for _, c := range slice.Controllers {
		for _, w := range c.Watches {
			if served.Serves(w.Source().Resource) {
				needed = append(needed, rbac.ToWatch(w))
			}
		}
	}
	missing, err := rbac.Missing(ctx, conn, needed)
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("missing %s to read, such as to %s; use an identity that may read all that the controllers do", output.Count(len(missing), "permission"), missing[0])
}

func checkText(p *output.Page, r forecast.Report) {
	for _, c := range r.Changes {
		p.Line("%s %s (%s)", c.Action, c.Object(), c.Controller)
		for _, what := range c.Withdraws {
			p.Line("    withdraws %s", what)
		}
		for _, f := range c.Fields {
			if f.Hidden {
				p.Line("    %s: (hidden)", f.Path)
			} else {
				p.Line("    %s: %s -> %s", f.Path, brief(f.Old), brief(f.New))
			}
		}
	}
	for _, u := range r.Unknown {
		p.Line("unknown %s (%s): %s", u.Subject, u.Controller, u.Cause)
	}
	if len(r.Dormant) > 0 {
		p.Line("Dormant, because the cluster does not serve their API: %s", strings.Join(r.Dormant, ", "))
	}
	creates, deletes := r.Count(forecast.Create), r.Count(forecast.Delete)
	p.Line("%s checked: %d to create, %d to delete, %d to update, %d unknown.",
		output.Count(len(r.Controllers), "controller"), creates, deletes, len(r.Changes)-creates-deletes, len(r.Unknown))
}

// brief shows a value of an object on part of a line. -o json has all of it.
func brief(value any) string {
	if value == nil {
		return "(none)"
	}
	const longest = 160
	text, _ := json.Marshal(value) // It was decoded from JSON.
	if len(text) > longest {
		return strings.ToValidUTF8(string(text[:longest]), "") + "..."
	}
	return string(text)
}
