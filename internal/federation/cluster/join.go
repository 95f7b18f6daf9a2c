package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// joinedLabel marks the Secret that Join made for a member. Join and Unjoin touch no other.
const joinedLabel = "flyball.io/member"

func secretName(cluster string) string { return "member-" + cluster }

// Joining describes a member to join.
type Joining struct {
	Name string
	// Kubeconfig's current context is stored on the hub, with its certificates embedded.
	Kubeconfig *clientcmdapi.Config
	// Labels are added to those that the Cluster has.
	Labels map[string]string
}

func connect(config *rest.Config) (*client.Client, error) {
	conn, err := wire.Dial(config)
	return client.New(client.Options{Conn: conn, Controller: "join"}), err
}

// Join adds a member to the hub, or renews its credentials. It writes nothing until every check has passed.
func Join(ctx context.Context, hubConfig *rest.Config, j Joining) error {
	cluster, secret, err := j.objects()
	if err != nil {
		return err
	}
	config, err := member.Config(cluster, secret)
	if err != nil {
		return err
	}
	remote, err := connect(config)
	if err == nil {
		cluster.Spec.ID, err = identify(ctx, remote)
	}
	if err != nil {
		return fmt.Errorf("reach the member at %s: %w", config.Host, err)
	}
	hub, err := connect(hubConfig)
	if err != nil {
		return err
	}
	if err := checkNew(ctx, hub, cluster); err != nil {
		return err
	}
	if err := prepareHub(ctx, hub, hubConfig); err != nil {
		return fmt.Errorf("prepare the hub: %w", err)
	}
	err = put(ctx, client.For(hub, kind.Secret), secret, func(old *corev1.Secret) { old.Data = secret.Data })
	if err != nil {
		return fmt.Errorf("store the credentials: %w", err)
	}
	return put(ctx, client.For(hub, member.Cluster), cluster, func(old *v1alpha1.Cluster) {
		old.Labels = labels.Merge(old.Labels, cluster.Labels)
		old.Spec.Server = cluster.Spec.Server
		old.Spec.SecretRef = cluster.Spec.SecretRef
		old.Spec.ID = cluster.Spec.ID
	})
}

func (j Joining) objects() (*v1alpha1.Cluster, *corev1.Secret, error) {
	if problems := validation.IsDNS1123Label(j.Name); len(problems) > 0 {
		return nil, nil, fmt.Errorf("the name %q: %s", j.Name, strings.Join(problems, "; "))
	}
	if err := metav1validation.ValidateLabels(j.Labels, field.NewPath("label")).ToAggregate(); err != nil {
		return nil, nil, err
	}
	kubeconfig := j.Kubeconfig.DeepCopy()
	if err := clientcmdapi.MinifyConfig(kubeconfig); err != nil {
		return nil, nil, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	if err := clientcmdapi.FlattenConfig(kubeconfig); err != nil {
		return nil, nil, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	server := kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster]
	if server == nil {
		return nil, nil, errors.New("the member's kubeconfig: its context names no cluster")
	}
	text, err := clientcmd.Write(*kubeconfig)
	return &v1alpha1.Cluster{
			ObjectMeta: metav1.ObjectMeta{Name: j.Name, Labels: maps.Clone(j.Labels)},
			Spec:       v1alpha1.ClusterSpec{Server: server.Server, SecretRef: v1alpha1.SecretReference{Name: secretName(j.Name)}},
		}, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: member.Namespace, Name: secretName(j.Name), Labels: map[string]string{joinedLabel: j.Name}},
			Data:       map[string][]byte{member.KubeconfigKey: text},
		}, err
}

// checkNew refuses the hub itself, a cluster that has joined under another name, and a name that is taken.
func checkNew(ctx context.Context, hub *client.Client, cluster *v1alpha1.Cluster) error {
	hubID, err := identify(ctx, hub)
	if err != nil {
		return fmt.Errorf("reach the hub at %s: %w", hub.Conn.Config().Host, err)
	}
	if hubID == cluster.Spec.ID {
		return errors.New("that cluster is the hub, which cannot be its own member")
	}
	others, err := client.For(hub, member.Cluster).List(ctx)
	if client.IgnoreGone(err) != nil {
		return fmt.Errorf("list the members: %w", err)
	}
	for _, other := range others {
		switch id := cmp.Or(other.Spec.ID, other.Status.ID); {
		case id == cluster.Spec.ID && other.Name != cluster.Name:
			return fmt.Errorf("that cluster is already joined as %s", other.Name)
		case id != cluster.Spec.ID && id != "" && other.Name == cluster.Name:
			return fmt.Errorf("%s is the name of a different cluster; unjoin that first", other.Name)
		}
	}
	secret, err := client.For(hub, kind.Secret.Metadata()).Get(ctx, member.Namespace, secretName(cluster.Name))
	if err == nil && secret.GetLabels()[joinedLabel] != cluster.Name {
		return fmt.Errorf("the Secret %s/%s exists, and join did not make it", member.Namespace, secret.GetName())
	}
	return client.IgnoreGone(err)
}

// prepareHub lets members join before federation has first run.
func prepareHub(ctx context.Context, hub *client.Client, config *rest.Config) error {
	if err := EnsureNamespace(ctx, hub, member.Namespace); err != nil {
		return err
	}
	clusters := client.For(hub, member.Cluster)
	if _, err := clusters.Page(ctx, 1, ""); !apierrors.IsNotFound(err) {
		return err
	}
	engine, err := loop.New(ctx, loop.Options{REST: config, Slice: loop.Slice{Controllers: []loop.Controller{Controller(Settings{})}}})
	if err != nil {
		return err
	}
	if err := engine.InstallCRDs(ctx); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := clusters.Page(ctx, 1, "")
		return err == nil, client.IgnoreGone(err)
	})
}

// EnsureNamespace creates a namespace that is missing.
func EnsureNamespace(ctx context.Context, c *client.Client, name string) error {
	return put(ctx, client.For(c, kind.Namespace), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, func(*corev1.Namespace) {})
}

// put creates the object or, if there is one, changes it.
func put[T kind.Object](ctx context.Context, api client.Objects[T], obj T, change func(T)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		old, err := api.Get(ctx, obj.GetNamespace(), obj.GetName())
		if apierrors.IsNotFound(err) {
			_, err = api.Create(ctx, obj)
		} else if err == nil {
			_, err = api.Edit(ctx, old, change)
		}
		return err
	})
}

// Unjoin removes a member and the credentials that Join stored, and reports whether there was either. What runs there stays.
func Unjoin(ctx context.Context, hubConfig *rest.Config, name string) (found bool, err error) {
	hub, err := connect(hubConfig)
	if err != nil {
		return false, err
	}
	clusters := client.For(hub, member.Cluster)
	secrets := client.For(hub, kind.Secret.Metadata())
	cluster, err := clusters.Get(ctx, "", name)
	if err == nil {
		found = true
		err = clusters.Delete(ctx, cluster)
	}
	if client.IgnoreGone(err) != nil {
		return false, fmt.Errorf("delete the Cluster: %w", err)
	}
	secret, err := secrets.Get(ctx, member.Namespace, secretName(name))
	if err == nil && secret.GetLabels()[joinedLabel] == name {
		found = true
		err = secrets.Delete(ctx, secret)
	}
	if client.IgnoreGone(err) != nil {
		return false, fmt.Errorf("delete the credentials: %w", err)
	}
	return found, nil
}
