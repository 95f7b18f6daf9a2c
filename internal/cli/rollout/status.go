package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// The exit statuses of `status`, beside 0 and 1.
const (
	stopped    = output.ExitStatus(2)
	unfinished = output.ExitStatus(3)
)

func statusCommand() *cobra.Command {
	var format output.Flag
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Wait for the newest revision to reach every instance or member",
		Long: `Wait until the newest revision has reached every instance of a definition, or every member that holds a federated
object, or until that needs somebody. namespace/NAME stands for all that is rolled out in stages there.

The exit status is 0 if the rollout is complete, 2 if it is halted or the definition is refused, 3 if it is
paused, waits for approval or is still under way, and 1 for any other error.`,
		Example: `  flyball rollout status rgd/webapp --timeout 30m
  flyball rollout status deployment/web -n shop
  flyball rollout status rgd/webapp --watch=false -o json`,
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "wait while the rollout is under way")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to wait; 0 means no limit")
	format.Add(cmd, "text", "json")
	return onSubject(cmd, func(cmd *cobra.Command, of subject) error {
		if timeout < 0 {
			return errors.New("--timeout must not be negative")
		}
		s, err := of.status(cmd.Context())
		if err == nil && watch {
			progress := cmd.OutOrStdout()
			if format.String() == "json" {
				progress = cmd.ErrOrStderr()
			}
			s, err = follow(cmd.Context(), of, s, timeout, func(line string) { fmt.Fprintln(progress, output.Printable(line)) })
		}
		if err != nil {
			return err
		}
		if err := output.Print(cmd.OutOrStdout(), format, s, func(page *output.Page, s report) { s.text(page) }); err != nil {
			return err
		}
		return s.exitStatus()
	})
}

// follow returns the last status that it has seen when the rollout is no longer under way, or the time is up.
func follow(ctx context.Context, of subject, s report, timeout time.Duration, say func(string)) (report, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var said []string
	for pause := time.Second / 2; s.underWay(); {
		lines := s.progress()
		for _, line := range lines {
			if !slices.Contains(said, line) {
				say(line)
			}
		}
		said = lines
		signal.Sleep(ctx, pause, nil)
		began := time.Now()
		next, err := of.status(ctx)
		switch {
		case ctx.Err() != nil:
			say("Stopped waiting, at:")
			return s, nil
		case err == nil:
			s = next
		case !passing(err):
			return s, err
		}
		pause = reconcile.StretchPause(time.Second/2, time.Since(began))
	}
	return s, nil
}

// passing reports whether an error is one that the restart of an API server gives. A rollout can outlast several.
func passing(err error) bool {
	return utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err)
}
