package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// joinedLabel marks the Secret that Join made for a member. Join and Unjoin touch no other.
const joinedLabel = "flyball.io/member"

func secretName(cluster string) string { return "member-" + cluster }

// Joining describes a member to join.
type Joining struct {
	Name string
	// Kubeconfig's current context leads to the member. Unless an account is made, it is stored on the hub, with its certificates embedded.
	Kubeconfig *clientcmdapi.Config
	// Labels are added to those that the Cluster has.
	Labels map[string]string
	// Account uses the kubeconfig only to make an account with the Access, whose token is stored instead.
	// So does a kubeconfig with an exec plugin, and a member that already has an account.
	Account bool
	Access  member.Access
}

// Joined says what Join stored.
type Joined struct {
	// Account is empty if that was the kubeconfig's own credentials.
	Account member.Account
	// TokenLifetime is how long the member lets the account's tokens last.
	TokenLifetime time.Duration
}

func connect(config *rest.Config) (*client.Client, error) {
	conn, err := wire.Dial(config)
	return client.New(client.Options{Conn: conn, Controller: "join"}), err
}

// Join adds a member to the hub, or renews its credentials. It writes nothing until every check has passed.
func Join(ctx context.Context, hubConfig *rest.Config, j Joining) (Joined, error) {
	cluster, secret, err := newMember(j.Name, j.Labels)
	if err != nil {
		return Joined{}, err
	}
	kubeconfig, err := currentContext(j.Kubeconfig)
	if err != nil {
		return Joined{}, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	hub, err := readHub(ctx, hubConfig, j.Name)
	if err != nil {
		return Joined{}, err
	}
	if hub.joined != nil && hub.joined.Spec.Agent != nil {
		return Joined{}, errors.New("it has joined with an agent; unjoin it first")
	}
	hadAccount := storedToken(hub.secret) != nil
	withAccount := j.Account || hadAccount || HasPlugin(kubeconfig)
	if !withAccount {
		if err := member.SelfContained(kubeconfig); err != nil {
			return Joined{}, fmt.Errorf("%w, or pass --account", err)
		}
	}
	remote, id, err := reachWith(ctx, kubeconfig)
	if err != nil {
		return Joined{}, err
	}
	cluster.Spec.ID = id
	cluster.Spec.Server = kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster].Server
	if err := hub.checkNew(cluster); err != nil {
		return Joined{}, err
	}
	if err := prepareHub(ctx, hub.Client, hubConfig); err != nil {
		return Joined{}, fmt.Errorf("prepare the hub: %w", err)
	}
	if !withAccount {
		if secret.Data[member.KubeconfigKey], err = clientcmd.Write(*kubeconfig); err != nil {
			return Joined{}, err
		}
		return Joined{}, hub.store(ctx, cluster, secret)
	}

	joined := Joined{Account: hub.account()}
	secret.Annotations = map[string]string{accountAnnotation: string(joined.Account), memberIDAnnotation: id}
	joined.TokenLifetime, err = makeAccount(ctx, remote, joined.Account, j.Access, kubeconfig, secret)
	if err == nil {
		err = hub.store(ctx, cluster, secret)
	}
	if err != nil && !hadAccount {
		err = fmt.Errorf("%w\nIf you do not join again, remove what was made in the member:\n  %s", err, RemovalCommand(joined.Account))
	}
	return joined, err
}

// newMember returns a member's two objects, as yet without a way to it.
func newMember(name string, labels map[string]string) (*v1alpha1.Cluster, *corev1.Secret, error) {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return nil, nil, fmt.Errorf("the name %q: %s", name, strings.Join(problems, "; "))
	}
	if err := metav1validation.ValidateLabels(labels, field.NewPath("label")).ToAggregate(); err != nil {
		return nil, nil, err
	}
	cluster := &v1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: maps.Clone(labels)},
		Spec:       v1alpha1.ClusterSpec{SecretRef: v1alpha1.SecretReference{Name: secretName(name)}},
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: member.Namespace, Name: secretName(name), Labels: map[string]string{joinedLabel: name}},
		Data:       map[string][]byte{},
	}
	return cluster, secret, nil
}

// currentContext returns a kubeconfig with only that context, and its certificate files embedded.
func currentContext(whole *clientcmdapi.Config) (*clientcmdapi.Config, error) {
	kubeconfig := whole.DeepCopy()
	if err := clientcmdapi.MinifyConfig(kubeconfig); err != nil {
		return nil, err
	}
	if err := clientcmd.ResolveLocalPaths(kubeconfig); err != nil {
		return nil, err
	}
	if err := clientcmdapi.FlattenConfig(kubeconfig); err != nil {
		return nil, err
	}
	if len(kubeconfig.Clusters) == 0 {
		return nil, errors.New("its context names no cluster")
	}
	return kubeconfig, nil
}

// HasPlugin reports whether the current context gets its credentials by running a program.
func HasPlugin(kubeconfig *clientcmdapi.Config) bool {
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil {
		return false
	}
	user := kubeconfig.AuthInfos[current.AuthInfo]
	return user != nil && user.Exec != nil
}

// reachWith connects to a member and returns its ID. It runs the kubeconfig's plugin, so the hub must never call it.
func reachWith(ctx context.Context, kubeconfig *clientcmdapi.Config) (_ *client.Client, id string, _ error) {
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, "", fmt.Errorf("the member's kubeconfig: %w", err)
	}
	remote, err := connect(config)
	if err == nil {
		id, err = identify(ctx, remote)
	}
	if err != nil {
		return nil, "", fmt.Errorf("reach the member at %s: %w", config.Host, err)
	}
	return remote, id, nil
}
