// Package members joins a sandbox's member clusters to its hub, and stops and resumes them.
package members

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/sandbox/internal/nodes"
	"github.com/flyball-io/flyball/sandbox/internal/plane"
)

// Join joins each member, labelled with its region, and waits until all are ready.
func Join(ctx context.Context, flyball string, hub *plane.Plane, members []*plane.Plane) error {
	if len(members) == 0 {
		return nil
	}
	awaited := []string{"wait", "--for=condition=Ready", "--timeout=2m"}
	for _, m := range members {
		_, err := plane.Output(ctx, nil, flyball, "join", m.Name, "--kubeconfig", hub.Kubeconfig(), "--member-kubeconfig", m.Kubeconfig(), "--label", "region="+m.Nodes.Region)
		if err != nil {
			return err
		}
		awaited = append(awaited, "clusters.flyball.io/"+m.Name)
	}
	_, err := hub.Kubectl(ctx, nil, awaited...)
	return err
}

// Commands returns `flyball-sandbox stop` and `resume`.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		command("stop", "Stop a member's API server or a node, as in an outage", "stopped", false),
		command("resume", "Start a stopped member's API server or node again", "running", true),
	}
}

func command(verb, summary, result string, up bool) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: verb + " member-N | [member-N/]node-N", Short: summary, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := set(cmd.Context(), dir, args[0], up); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is %s.\n", args[0], result)
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", ".sandbox", "directory of the running sandbox")
	return cmd
}

// set tells the running sandbox whether the member or node is to be up, and waits until it is so.
func set(ctx context.Context, dir, name string, up bool) error {
	if cluster, node := path.Split(name); strings.HasPrefix(node, "node-") {
		host := &plane.Plane{Options: plane.Options{Dir: dir, Name: cmp.Or(strings.TrimSuffix(cluster, "/"), "hub")}}
		return nodes.SetPower(ctx, host.Kubeconfig(), node, up)
	}
	member := &plane.Plane{Options: plane.Options{Dir: dir, Name: name}}
	named, _ := filepath.Match("member-[1-9]", name) // The pattern is well formed.
	if _, err := os.Stat(member.Path("etcd.pid")); !named || err != nil {
		return fmt.Errorf("no sandbox in %s is running a member named %q", dir, name)
	}
	config, err := clientcmd.BuildConfigFromFlags("", member.Kubeconfig())
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if up {
		err = os.Remove(member.HoldFile())
	} else {
		err = os.WriteFile(member.HoldFile(), nil, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		ready := client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil
		return ready == up && ctx.Err() == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%s has not followed; see %s: %w", name, member.Path("kube-apiserver.log"), err)
	}
	return nil
}
