package realnodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
)

// Command returns the root command of flyball-real.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:           "flyball-real",
		Short:         "A kubeadm cluster with real kubelets and containers, in namespaces of this machine; it needs root",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	var o upOptions
	root.PersistentFlags().StringVar(&o.dir, "dir", ".sandbox", "directory for real.kubeconfig and the folder real, which go when the cluster does")
	up := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster and keep it up until Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if o.withParent {
				ctx = untilParentEnds(ctx)
			}
			return o.run(ctx, cmd.OutOrStdout())
		},
	}
	f := up.Flags()
	f.IntVar(&o.nodes, "nodes", 2, "nodes in the cluster; the first has the control plane, and takes other pods too")
	f.IntVar(&o.spares, "spares", 0, "further nodes that are started and left for `flyball-real join`")
	f.StringVar(&o.patches, "patches", "", "kubeadm's patches folder; without one the real kube-controller-manager runs")
	f.StringVar(&o.version, "image-tag", "", "tag of the control plane's images, whose programs are the same under any (default kubeadm's version)")
	f.BoolVar(&o.withParent, "end-with-parent", false, "also remove the cluster when the process that started this one ends")
	f.BoolVar(&o.noHello, "no-hello", false, "do not deploy a web server and send it a request")

	onNode := func(use, short string, args cobra.PositionalArgs, run func(context.Context, node, []string) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Hidden: short == "", Args: args, RunE: func(cmd *cobra.Command, args []string) error {
			c, err := load(folderIn(o.dir))
			if err != nil {
				return err
			}
			n, err := c.named(args[0])
			if err != nil {
				return err
			}
			return run(cmd.Context(), n, args[1:])
		}}
		return cmd
	}
	role := func(use string, run func(*cluster, context.Context) error) *cobra.Command {
		return &cobra.Command{Use: use, Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := load(folderIn(o.dir))
			if err != nil {
				return err
			}
			return run(c, cmd.Context())
		}}
	}
	one := cobra.ExactArgs(1)
	root.AddCommand(up,
		onNode("exec NODE -- COMMAND...", "Run a command in a node, with kubeadm and kubectl on its PATH", cobra.MinimumNArgs(2), execute),
		onNode("stop NODE", "Cut a node's power", one, switchOff),
		onNode("resume NODE", "Boot a stopped node from its disk", one, switchOn),
		onNode("join NODE", "Run kubeadm join on a spare node", one, func(ctx context.Context, n node, _ []string) error { return n.join(ctx) }),
		role("guard", (*cluster).guard),
		role("router", (*cluster).route),
		onNode("node NODE", "", one, func(_ context.Context, n node, _ []string) error { return n.boot() }),
	)
	return root
}

// execute replaces this process, so that the command has its terminal and its exit status. It counts against the node's cgroups.
func execute(ctx context.Context, n node, argv []string) error {
	cmd, err := n.command(ctx, argv...)
	if err != nil {
		return err
	}
	for _, group := range n.Cgroups {
		if err := group.child(n.name()).join(); err != nil {
			return err
		}
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Env)
}

func switchOff(ctx context.Context, n node, _ []string) error {
	if err := os.WriteFile(n.offFile(), nil, 0o600); err != nil {
		return err
	}
	return await(ctx, func() error {
		if _, err := n.pid(); !errors.Is(err, errOff) {
			return fmt.Errorf("%s has not stopped", n.name())
		}
		return nil
	})
}

func switchOn(ctx context.Context, n node, _ []string) error {
	if err := os.RemoveAll(n.offFile()); err != nil {
		return err
	}
	return n.awaitBoot(ctx)
}
