// Package join is `flyball join`, which adds a member cluster to a hub; `flyball unjoin` removes one.
package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/cli/manifests/manifest"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

const (
	// joinTimeout turns a server that never answers into an error.
	joinTimeout = 30 * time.Second
	// loginTimeout replaces it where a plugin may wait for the operator to log in.
	loginTimeout = 5 * time.Minute
)

// memberFlags name the operator's own way to a member.
type memberFlags struct{ path, context string }

func (f *memberFlags) add(fs *pflag.FlagSet, usage string) {
	fs.StringVar(&f.path, "member-kubeconfig", "", usage)
	fs.StringVar(&f.context, "member-context", "", "context of the member's kubeconfig to use")
}

// load also returns how long a command that uses the kubeconfig may take.
func (f *memberFlags) load() (*clientcmdapi.Config, time.Duration, error) {
	kubeconfig, err := clientcmd.LoadFromFile(f.path)
	if err != nil {
		return nil, 0, fmt.Errorf("--member-kubeconfig: %w", err)
	}
	if f.context != "" {
		kubeconfig.CurrentContext = f.context
	}
	if cluster.HasPlugin(kubeconfig) {
		return kubeconfig, loginTimeout, nil
	}
	return kubeconfig, joinTimeout, nil
}

type options struct {
	hub            flags.Cluster
	member         memberFlags
	labels         map[string]string
	account, agent bool
	federate       []string
	impersonate    bool
	gateways       []string
	image          string
	tokenLifetime  time.Duration
}

// Command returns `flyball join`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "join NAME (--member-kubeconfig FILE | --agent)",
		Short: "Add a member cluster to the hub, or renew its credentials",
		Long: `Add a member cluster to the hub, or renew its credentials. It is safe to repeat.

A kubeconfig with a token or a certificate is stored in a Secret of the hub. One with an exec plugin, or any with
--account, is used only here, to make an account in the member. The hub then stores and renews that account's token.

With --agent the member dials the hub. The manifests that are printed hold a token that works once.

An account or an agent gets the rights that --federate and --allow-impersonation call for, and loses any others.`,
		Example: `  flyball join paris --kubeconfig hub.yaml --member-kubeconfig paris.yaml --label env=prod
  flyball join shop-7 --agent --gateway hub.example.com:8443 --image IMAGE | kubectl --context shop-7 apply -f -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			hub, err := o.hub.REST()
			if err != nil {
				return err
			}
			resources, err := kinds.Choose(o.federate)
			if err != nil {
				return fmt.Errorf("--federate: %w", err)
			}
			run := o.join
			if o.agent {
				run = o.invite
			}
			if err := run(cmd, hub, args[0], member.Access{Resources: resources, Impersonate: o.impersonate}); err != nil {
				return fmt.Errorf("join %s: %w", args[0], err)
			}
			return nil
		},
	}
	fs := cmd.Flags()
	o.hub.Add(fs)
	o.member.add(fs, "kubeconfig file of the member")
	fs.StringToStringVar(&o.labels, "label", nil, "label to add to the Cluster, as KEY=VALUE (repeatable)")
	fs.BoolVar(&o.account, "account", false, "make an account in the member, even if the kubeconfig could be stored")
	fs.StringSliceVar(&o.federate, "federate", nil, "the hub's --federate, from which the rights of an account or an agent follow")
	fs.BoolVar(&o.impersonate, "allow-impersonation", false, "let the account or the agent act as the member's ServiceAccounts")
	fs.BoolVar(&o.agent, "agent", false, "print the manifests of an agent that dials the hub")
	fs.StringSliceVar(&o.gateways, "gateway", nil, "with --agent: HOST:PORT at which the hub's --gateway-listen can be reached (repeatable)")
	fs.StringVar(&o.image, "image", manifest.DefaultImage(), "with --agent: container image whose entry point is flyball")
	fs.DurationVar(&o.tokenLifetime, "token-lifetime", time.Hour, "with --agent: how long the token can be used")
	cmd.MarkFlagsOneRequired("member-kubeconfig", "agent")
	for _, direct := range []string{"member-kubeconfig", "member-context", "account"} {
		for _, withAgent := range []string{"agent", "gateway", "image", "token-lifetime"} {
			cmd.MarkFlagsMutuallyExclusive(direct, withAgent)
		}
	}
	return cmd
}

func (o *options) join(cmd *cobra.Command, hub *rest.Config, name string, access member.Access) error {
	kubeconfig, timeout, err := o.member.load()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	// Stored credentials would keep their own rights, whatever these flags say.
	account := o.account || o.impersonate || len(o.federate) > 0
	joined, err := cluster.Join(ctx, hub, cluster.Joining{Name: name, Kubeconfig: kubeconfig, Labels: o.labels, Account: account, Access: access})
	if err != nil {
		return err
	}
	var page output.Page
	page.Line("%s has joined. `kubectl get clusters.flyball.io` shows when it is ready.", name)
	if joined.Account != "" {
		issued := time.Now()
		margin := issued.Add(joined.TokenLifetime).Sub(member.RenewalTime(issued, issued.Add(joined.TokenLifetime)))
		page.Line("The hub acts there as the ServiceAccount %s/%s, and renews its token.", member.Namespace, joined.Account.ObjectName())
		page.Line("The member lets a token last %s. If the hub is down for over %s, you may have to join again.",
			duration.HumanDuration(joined.TokenLifetime), duration.HumanDuration(margin))
	}
	_, err = page.WriteTo(cmd.OutOrStdout())
	return err
}

func (o *options) invite(cmd *cobra.Command, hub *rest.Config, name string, access member.Access) error {
	if err := manifest.CheckImage(o.image); err != nil {
		return err
	}
	if o.tokenLifetime <= 0 {
		return errors.New("--token-lifetime must be positive")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), joinTimeout)
	defer cancel()
	invitation, err := cluster.Invite(ctx, hub, cluster.Inviting{Name: name, Labels: o.labels, Gateways: o.gateways, TokenLifetime: o.tokenLifetime})
	if err != nil {
		return err
	}
	if err := manifest.Write(cmd.OutOrStdout(), manifest.Agent{Invitation: invitation, Member: name, Access: access, Image: o.image}.Objects()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.ErrOrStderr(), "Apply this in %s before %s. Until then, whoever has it can take that member's place.\n",
		name, invitation.Expires.Format(time.RFC3339))
	return err
}
