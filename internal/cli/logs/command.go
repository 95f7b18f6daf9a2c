// Package logs is `flyball logs`, which prints containers' logs across the members.
package logs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/cli/fleet"
	"github.com/flyball-io/flyball/internal/cli/output"
)

// selectorTail is kubectl's default for --tail with a selector.
const selectorTail = 10

type options struct {
	fleet fleet.Flags
	choice
	log                  corev1.PodLogOptions
	since                time.Duration
	sinceTime            string
	tail, limitBytes     int64
	prefix, ignoreErrors bool
	maxRequests          int
}

// Command returns `flyball logs`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "logs (POD | TYPE/NAME | -l SELECTOR) [CONTAINER]",
		Short: "Print logs from every member, as kubectl logs does from one",
		Long: `Print logs from every member, as kubectl logs does from one. Each line begins with its member's name.
TYPE/NAME stands for one pod in each member, or with --all-pods for all. Control characters are printed as escapes.

The members are asked side by side. One that fails or does not answer is named, and the exit status is then 1.

` + fleet.CredentialsHelp,
		Example: `  flyball logs deploy/web -n shop --all-pods --tail 20
  flyball logs -l app=web -f --member-selector env=prod`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(args, cmd.Flags().Changed("tail")); err != nil {
				return err
			}
			members, err := o.fleet.Members(cmd.Context())
			if err != nil {
				return err
			}
			return o.run(cmd.Context(), members, &lines{out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr()})
		},
	}
	fs := cmd.Flags()
	o.fleet.Add(fs)
	fs.StringVarP(&o.selector, "selector", "l", "", "label selector of the pods, such as app=web")
	fs.StringVarP(&o.container, "container", "c", "", "the container (default the pod's default one)")
	fs.BoolVar(&o.allContainers, "all-containers", false, "all of each pod's containers")
	fs.BoolVar(&o.allPods, "all-pods", false, "all pods of TYPE/NAME; implies --prefix")
	fs.BoolVarP(&o.log.Follow, "follow", "f", false, "go on printing what the containers write")
	fs.BoolVarP(&o.log.Previous, "previous", "p", false, "the log of each container's previous run")
	fs.BoolVar(&o.log.Timestamps, "timestamps", false, "put the time before each line")
	fs.DurationVar(&o.since, "since", 0, "only lines newer than this, such as 5m")
	fs.StringVar(&o.sinceTime, "since-time", "", "only lines after this time, in RFC 3339")
	fs.Int64Var(&o.tail, "tail", -1, "lines from the end of each log; -1 for all; 10 by default with a selector")
	fs.Int64Var(&o.limitBytes, "limit-bytes", 0, "most bytes of each log (default no limit)")
	fs.BoolVar(&o.prefix, "prefix", false, "put the pod and the container before each line")
	fs.BoolVar(&o.ignoreErrors, "ignore-errors", false, "name what fails, and exit with 0 all the same")
	fs.IntVar(&o.maxRequests, "max-log-requests", 5, "most logs to follow in each member")
	cmd.MarkFlagsMutuallyExclusive("since", "since-time")
	return cmd
}

func (o *options) complete(args []string, tailGiven bool) (err error) {
	switch {
	case (len(args) == 0) == (o.selector == ""):
		return errors.New("give a pod, TYPE/NAME or --selector, and only one of them")
	case len(args) == 2 && o.container != "":
		return errors.New("name the container once")
	case o.since < 0 || o.limitBytes < 0 || o.tail < -1 || o.maxRequests < 1:
		return errors.New("--since and --limit-bytes must not be negative, --tail must be at least -1, and --max-log-requests at least 1")
	}
	if len(args) > 0 {
		var typed bool
		if o.word, o.name, typed = strings.Cut(args[0], "/"); !typed {
			o.word, o.name = "pods", args[0]
		}
		if o.word == "" || o.name == "" {
			return fmt.Errorf("%q is neither a pod nor TYPE/NAME", args[0])
		}
	}
	if len(args) == 2 {
		o.container = args[1]
	}
	if o.allContainers && o.container != "" {
		return errors.New("name a container or pass --all-containers, not both")
	}
	if _, err := labels.Parse(o.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	o.prefix = o.prefix || o.allPods
	if o.namespace, err = o.fleet.Namespace(); err != nil {
		return err
	}
	return o.completeRange(tailGiven)
}

func (o *options) completeRange(tailGiven bool) error {
	if o.selector != "" && !tailGiven {
		o.tail = selectorTail
	}
	if o.tail >= 0 {
		o.log.TailLines = &o.tail
	}
	if o.limitBytes > 0 {
		o.log.LimitBytes = &o.limitBytes
	}
	if o.since > 0 {
		o.log.SinceSeconds = new(int64(math.Ceil(o.since.Seconds())))
	}
	if o.sinceTime != "" {
		since, err := time.Parse(time.RFC3339, o.sinceTime)
		if err != nil {
			return fmt.Errorf("--since-time: %w", err)
		}
		o.log.SinceTime = new(metav1.NewTime(since))
	}
	return nil
}

func (o *options) run(ctx context.Context, members []fleet.Member, out *lines) error {
	for _, m := range members {
		out.width = max(out.width, len(m.Name))
	}
	var found, failed atomic.Bool
	var asking sync.WaitGroup
	for _, m := range members {
		complain := func(err error) {
			if err != nil && ctx.Err() == nil {
				failed.Store(true)
				out.complain(m.Name, err)
			}
		}
		asking.Go(func() {
			c, err := m.Connect(ctx)
			if err != nil {
				complain(err)
				return
			}
			containers, err := o.containers(ctx, c)
			complain(err)
			if len(containers) > 0 {
				found.Store(true)
			}
			o.printAll(ctx, c, m.Name, containers, out, complain)
		})
	}
	asking.Wait()
	switch {
	case failed.Load() && !o.ignoreErrors:
		return output.ExitStatus(1)
	case ctx.Err() != nil && !o.log.Follow:
		return ctx.Err()
	case found.Load() || failed.Load() || ctx.Err() != nil:
		return nil //nolint:nilerr // An interrupt ends the logs, and is no failure.
	case o.selector != "":
		fmt.Fprintln(out.errOut, "No resources found in any member.")
		return nil
	}
	return fmt.Errorf("no member has a pod of %s/%s in the namespace %s", o.word, o.name, o.namespace)
}
