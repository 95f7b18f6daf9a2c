package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// The exit statuses, beside 0 and 1.
const (
	stuck      = output.ExitStatus(2)
	unfinished = output.ExitStatus(3)
)

// Command returns `flyball drain`.
func Command() *cobra.Command {
	var cluster flags.Cluster
	var format output.Flag
	var dryRun, undo bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Move a member's work to the other members",
		Long: `Taint a member, and wait while its work moves to the other members. A copy goes only once its replacement is
available. It is safe to repeat, and to interrupt: the drain goes on until --undo.

The exit status is 0 if all that should go has gone, 2 if something cannot go, 3 if the wait ended first, and 1 for
any other error.`,
		Example: `  flyball drain paris --dry-run
  flyball drain paris --timeout 30m
  flyball drain paris --undo`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout < 0 {
				return errors.New("--timeout must not be negative")
			}
			config, err := cluster.REST()
			if err != nil {
				return err
			}
			hub, err := inventory.Dial(config)
			if err != nil {
				return err
			}
			if undo {
				return undrain(cmd.Context(), hub, args[0], cmd.OutOrStdout())
			}
			progress := cmd.OutOrStdout()
			if format.String() == "json" {
				progress = cmd.ErrOrStderr()
			}
			d := drain{dryRun: dryRun, timeout: timeout, progress: progress}
			report, err := d.run(cmd.Context(), hub, args[0])
			if err != nil {
				return err
			}
			if err := output.Print(cmd.OutOrStdout(), format, report, d.text); err != nil {
				return err
			}
			return d.exitStatus(report)
		},
	}
	fs := cmd.Flags()
	cluster.Add(fs)
	fs.BoolVar(&dryRun, "dry-run", false, "show what would move and what would not, and change nothing")
	fs.BoolVar(&undo, "undo", false, "remove the taint, so that the member takes its share again")
	fs.DurationVar(&timeout, "timeout", 0, "how long to wait; 0 means no limit")
	format.Add(cmd, "table", "json")
	cmd.MarkFlagsMutuallyExclusive("undo", "dry-run")
	cmd.MarkFlagsMutuallyExclusive("undo", "output")
	return cmd
}

func undrain(ctx context.Context, hub *client.Client, name string, w io.Writer) error {
	before, after, err := editTaints(ctx, hub, name, withoutTaint)
	if err != nil {
		return err
	}
	var p output.Page
	switch {
	case len(before) == len(after):
		p.Line("%s was not drained.", name)
	case len(after) == 0:
		p.Line("%s is no longer drained, and takes its share again.", name)
	default:
		p.Line("%s is no longer drained.", name)
	}
	for _, t := range after {
		p.Line("It still has the taint %s:%s.", t.Key, t.Effect)
	}
	_, err = p.WriteTo(w)
	return err
}

type drain struct {
	dryRun   bool
	timeout  time.Duration
	progress io.Writer
}

// run reads first, so that someone who cannot follow a drain does not start one.
func (d drain) run(ctx context.Context, c *client.Client, name string) (Report, error) {
	hub, err := inventory.Discover(ctx, c)
	if err != nil {
		return Report{}, err
	}
	r := &reader{hub: hub, member: name}
	report, err := r.readAll(ctx)
	if err != nil || d.dryRun {
		return report, err
	}
	if _, _, err := editTaints(ctx, c, name, withTaint); err != nil {
		return Report{}, err
	}
	d.say("%s has the taint %s:%s.", name, taint.Key, taint.Effect)
	return d.follow(ctx, r, report)
}

func (d drain) say(format string, args ...any) {
	fmt.Fprintln(d.progress, output.Printable(fmt.Sprintf(format, args...)))
}

// follow returns the last report that it has read when nothing moves any more, or the time is up.
func (d drain) follow(ctx context.Context, r *reader, report Report) (Report, error) {
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout)
		defer cancel()
	}
	d.sayChanges(Report{}, report)
	// It reads at least once more, since something may have been placed just before the taint.
	for pause := time.Second / 2; ; {
		signal.Sleep(ctx, pause, nil)
		began := time.Now()
		next, err := r.readProgress(ctx)
		switch {
		case ctx.Err() != nil:
			return report, nil
		case err != nil:
			return Report{}, fmt.Errorf("follow the drain, which goes on: %w", err)
		case !r.tainted:
			return Report{}, fmt.Errorf("the drain of %s has been undone", r.member)
		}
		d.sayChanges(report, next)
		report = next
		if report.count(Moves) == 0 {
			return report, nil
		}
		pause = reconcile.StretchPause(time.Second/2, time.Since(began))
	}
}

func (item Item) String() string {
	return strings.TrimPrefix(item.Namespace+" "+item.Resource+"/"+item.Name, " ")
}

func (d drain) sayChanges(before, after Report) {
	was := map[string]string{}
	for _, item := range before.Items {
		was[item.String()] = item.Why
	}
	for _, item := range after.Items {
		if was[item.String()] != item.Why {
			d.say("%s: %s", item, item.Why)
		}
		delete(was, item.String())
	}
	for _, item := range before.Items {
		if _, left := was[item.String()]; left {
			d.say("%s: gone, %d to go", item, after.count(Moves))
		}
	}
}

func (d drain) text(p *output.Page, r Report) {
	var rows [][]string
	for _, state := range []State{Moves, Stays, Stuck} {
		for _, item := range r.Items {
			if item.State == state {
				rows = append(rows, []string{item.Namespace, item.Resource + "/" + item.Name, string(state), item.Why})
			}
		}
	}
	p.Table([]string{"NAMESPACE", "OBJECT", "STATE", "WHY"}, rows)
	if len(r.Unread) > 0 {
		p.Line("Left out, since they could not be listed: %s, such as %s.", output.Count(len(r.Unread), "further kind"), slices.Min(r.Unread))
	}
	moves, stays, cannot := r.count(Moves), r.count(Stays), r.count(Stuck)
	switch {
	case d.dryRun:
		p.Line("Nothing was changed. Of what %s has, %d would go, %d would stay and %d could not go.", r.Member, moves, stays, cannot)
	case moves > 0:
		p.Line("Stopped waiting for %s. The drain goes on until `flyball drain %s --undo`.", output.Count(moves, "object"), r.Member)
	case cannot > 0:
		p.Line("%s is not drained: %s cannot go. The taint stays until `flyball drain %[1]s --undo`.", r.Member, output.Count(cannot, "object"))
	default:
		p.Line("%s is drained.", r.Member)
	}
}

func (d drain) exitStatus(r Report) error {
	switch {
	case r.count(Moves) > 0 && !d.dryRun:
		return unfinished
	case r.count(Stuck) > 0:
		return stuck
	}
	return nil
}
