// Package up is the command that brings a sandbox up and holds it until it is interrupted.
package up

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/sandbox/internal/dirlock"
	"github.com/flyball-io/flyball/sandbox/internal/dns"
	"github.com/flyball-io/flyball/sandbox/internal/members"
	"github.com/flyball-io/flyball/sandbox/internal/nodes"
	"github.com/flyball-io/flyball/sandbox/internal/plane"
	"github.com/flyball-io/flyball/sandbox/internal/slices"
)

const (
	maxMembers = 9
	maxNodes   = 5000
)

type options struct {
	plane         plane.Options
	members       int
	noControllers bool
	apply         []string
}

// Command returns `flyball-sandbox up`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a sandbox on loopback and keep it up until Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.run(cmd.Context(), cmd.OutOrStdout()); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.plane.Dir, "dir", ".sandbox", "directory for data, logs and kubeconfigs; the same one brings the same cluster back")
	f.IntVar(&o.plane.Nodes.Count, "nodes", 3, "simulated nodes in each cluster; with 0 no scheduler runs either")
	f.IntVar(&o.members, "members", 0, "member clusters to start beside the hub, and to join to it unless --no-controllers is given")
	f.IntVar(&o.plane.EtcdMembers, "etcd-members", 1, "members of the hub's etcd: 1 or 3")
	f.BoolVar(&o.noControllers, "no-controllers", false, "do not start flyball")
	f.StringArrayVar(&o.apply, "apply", nil, "manifest to apply to the hub once it is up; its Deployments are awaited (repeatable)")
	f.BoolVar(&o.plane.Audit, "audit", false, "log every request to DIR/CLUSTER/audit.log")
	f.StringVar(&o.plane.APIServer, "apiserver", "", "kube-apiserver binary to run in place of the built-in one")
	f.StringArrayVar(&o.plane.APIServerArgs, "apiserver-arg", nil, "further flag for kube-apiserver (repeatable)")
	return cmd
}

func (o *options) run(ctx context.Context, out io.Writer) error {
	if o.members < 0 || o.members > maxMembers {
		return fmt.Errorf("--members must be between 0 and %d", maxMembers)
	}
	if o.plane.Nodes.Count < 0 || o.plane.Nodes.Count > maxNodes {
		return fmt.Errorf("--nodes must be between 0 and %d", maxNodes)
	}
	if o.plane.EtcdMembers != 1 && o.plane.EtcdMembers != 3 {
		return errors.New("--etcd-members must be 1 or 3")
	}
	var flyball string
	var err error
	if !o.noControllers {
		if flyball, err = slices.Find(); err != nil {
			return err
		}
	}
	// Real nodes lock the directory itself, and may run beside a sandbox.
	lock, err := dirlock.Take(filepath.Join(o.plane.Dir, "hub"), "another sandbox is running in "+o.plane.Dir+"; stop it or choose another --dir")
	if err != nil {
		return err
	}
	defer lock.Close()
	// The simulated nodes' informers would otherwise narrate every restart of an API server.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	planes, err := o.startPlanes(ctx, flyball)
	defer stopPlanes(planes)
	if err != nil {
		return err
	}
	if !o.noControllers {
		if err := members.Join(ctx, flyball, planes[0], planes[1:]); err != nil {
			return err
		}
	}
	for _, file := range o.apply {
		if err := o.rollOut(ctx, planes[0], file, out); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "The sandbox is ready. Its nodes are simulated: no container runs.\n\n  %s kubectl --kubeconfig %s get pods\n\nLogs are in %s. Ctrl-C stops it.\n",
		os.Args[0], planes[0].Kubeconfig(), planes[0].Path())
	<-ctx.Done()
	return nil
}

// startPlanes starts the hub and then the members, side by side. Planes that did not start are nil.
func (o *options) startPlanes(ctx context.Context, flyball string) ([]*plane.Plane, error) {
	planes := make([]*plane.Plane, 1+o.members)
	group, ctx := errgroup.WithContext(ctx)
	for i := range planes {
		opts := o.plane
		opts.Name = "hub"
		opts.Planes = len(planes)
		if i > 0 {
			opts.Name = fmt.Sprintf("member-%d", i)
			opts.Member = i
			opts.EtcdMembers = 1
		}
		opts.Nodes = nodes.Options{Count: o.plane.Nodes.Count, Region: fmt.Sprintf("region-%d", i), Zone: fmt.Sprintf("region-%d-a", i)}
		group.Go(func() (err error) {
			planes[i], err = plane.Start(ctx, opts)
			if err != nil || flyball == "" {
				return err
			}
			var flags []string
			if i == 0 && o.members > 0 {
				if flags, err = dns.Flags(planes[i]); err != nil {
					return err
				}
			}
			return slices.Start(ctx, planes[i], flyball, flags)
		})
	}
	return planes, group.Wait()
}

func stopPlanes(planes []*plane.Plane) {
	for _, p := range planes {
		if p != nil {
			p.Stop()
		}
	}
}

func (o *options) rollOut(ctx context.Context, hub *plane.Plane, file string, out io.Writer) error {
	const template = `{{define "one"}}{{if eq .kind "Deployment"}}{{.metadata.namespace}} {{.metadata.name}}{{"\n"}}{{end}}{{end}}` +
		`{{if .items}}{{range .items}}{{template "one" .}}{{end}}{{else}}{{template "one" .}}{{end}}`
	deployments, err := hub.Kubectl(ctx, nil, "apply", "-f", file, "-o", "go-template="+template)
	if err != nil || o.noControllers || o.plane.Nodes.Count == 0 {
		return err
	}
	for line := range strings.Lines(string(deployments)) {
		namespace, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, err := hub.Kubectl(ctx, nil, "rollout", "status", "--timeout=2m", "-n", namespace, "deployment/"+name); err != nil {
			return err
		}
		fmt.Fprintf(out, "Deployment %s/%s is rolled out.\n", namespace, name)
	}
	return nil
}
