// Package fleet is what the commands that ask every member share: which members, and with whose credentials.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// CredentialsHelp belongs in the help of each command.
const CredentialsHelp = `Your own credentials read each member's Secret in the hub's flyball-system, and the member is asked with what that holds.
So this needs the right to get that Secret, and the member sees the hub's account. A member with an agent is asked through
the hub's gateway, and sees the agent's ServiceAccount.
With --own-contexts no Secret is read. Each member is asked as you, by the context of your kubeconfig that has its name.`

// unreadyTimeout is all that a member gets which the hub already knows not to be ready.
const unreadyTimeout = 2 * time.Second

// Flags choose members and a namespace.
type Flags struct {
	hub         flags.Cluster
	namespace   string
	names       []string
	selector    string
	ownContexts bool
	timeout     time.Duration
}

// Add defines the flags.
func (f *Flags) Add(fs *pflag.FlagSet) {
	f.hub.Add(fs)
	fs.StringVarP(&f.namespace, "namespace", "n", "", "namespace in the members (default that of the hub's context)")
	fs.StringSliceVar(&f.names, "member", nil, "ask only these members (default all)")
	fs.StringVar(&f.selector, "member-selector", "", "ask only the members whose Cluster has these labels, such as env=prod")
	fs.BoolVar(&f.ownContexts, "own-contexts", false, "ask each member as you, by the kubeconfig's context of the same name")
	fs.DurationVar(&f.timeout, "request-timeout", 10*time.Second, "how long a member may be silent before it is given up")
}

// Namespace returns the flag's, or the context's.
func (f *Flags) Namespace() (string, error) {
	if f.namespace != "" {
		return f.namespace, nil
	}
	namespace, _, err := f.hub.Loader().Namespace()
	return namespace, err
}

// Member is one that is to be asked.
type Member struct {
	Name string
	// id is what its kube-system's UID must be, if that is known.
	id      string
	timeout time.Duration
	config  func(context.Context) (*rest.Config, error)
}

// Members returns at least one, sorted by name.
func (f *Flags) Members(ctx context.Context) ([]Member, error) {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return nil, fmt.Errorf("--member-selector: %w", err)
	}
	if f.timeout <= 0 {
		return nil, errors.New("--request-timeout must be positive")
	}
	config, err := f.hub.REST()
	if err != nil {
		return nil, err
	}
	config.Wrap(giveUpAfter(f.timeout))
	hub, err := inventory.Dial(config)
	if err != nil {
		return nil, err
	}
	clusters, err := client.For(hub, member.Cluster).List(ctx)
	if client.IgnoreGone(err) != nil {
		return nil, fmt.Errorf("list the members: %w", err)
	}
	slices.SortFunc(clusters, func(a, b *v1alpha1.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	var known []string
	var members []Member
	for _, cluster := range clusters {
		known = append(known, cluster.Name)
		named := len(f.names) == 0 || slices.Contains(f.names, cluster.Name)
		if named && selector.Matches(labels.Set(cluster.Labels)) {
			members = append(members, f.member(hub, cluster))
		}
	}
	for _, name := range f.names {
		if !slices.Contains(known, name) {
			return nil, suggest.Unknown("member", name, known)
		}
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("there is no member to ask; the hub has %s", output.Count(len(known), "member"))
	}
	return members, nil
}

func (f *Flags) member(hub *client.Client, cluster *v1alpha1.Cluster) Member {
	m := Member{Name: cluster.Name, timeout: f.timeout}
	if f.ownContexts {
		own := f.hub.Cluster
		own.Context = cluster.Name
		m.config = func(context.Context) (*rest.Config, error) { return own.Loader().ClientConfig() }
		return m
	}
	m.id = cluster.Spec.ID
	if member.Readiness(cluster) != nil && !member.Ready(cluster) {
		m.timeout = min(m.timeout, unreadyTimeout)
	}
	m.config = func(ctx context.Context) (*rest.Config, error) {
		secret, err := client.For(hub, kind.Secret).Get(ctx, member.Namespace, cluster.Spec.SecretRef.Name)
		if err != nil {
			return nil, fmt.Errorf("read its credentials, or pass --own-contexts: %w", err)
		}
		return member.CommandConfig(cluster, secret)
	}
	return m
}

// Complain names a member and what went wrong there, on one line.
func Complain(w io.Writer, member string, err error) {
	fmt.Fprintf(w, "flyball: %s: %s\n", member, output.Escape(err.Error(), func(r rune) bool { return !unicode.IsControl(r) }))
}
