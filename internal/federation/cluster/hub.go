package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// hubState is what the hub holds that bears on one member's name.
type hubState struct {
	*client.Client
	id      string
	members []*v1alpha1.Cluster
	// joined and secret are nil unless they exist.
	joined *v1alpha1.Cluster
	secret *corev1.Secret
}

func readHub(ctx context.Context, config *rest.Config, name string) (*hubState, error) {
	c, err := connect(config)
	if err != nil {
		return nil, err
	}
	hub := &hubState{Client: c}
	if hub.id, err = identify(ctx, c); err != nil {
		return nil, fmt.Errorf("reach the hub at %s: %w", config.Host, err)
	}
	if hub.members, err = client.For(c, member.Cluster).List(ctx); client.IgnoreGone(err) != nil {
		return nil, fmt.Errorf("list the members: %w", err)
	}
	if i := slices.IndexFunc(hub.members, func(c *v1alpha1.Cluster) bool { return c.Name == name }); i >= 0 {
		hub.joined = hub.members[i]
	}
	secret, err := client.For(c, kind.Secret).Get(ctx, member.Namespace, secretName(name))
	if err != nil {
		return hub, client.IgnoreGone(err)
	}
	if secret.Labels[joinedLabel] != name {
		return nil, fmt.Errorf("the Secret %s/%s exists, and join did not make it", member.Namespace, secret.Name)
	}
	hub.secret = secret
	return hub, nil
}

// account keeps the name that a member's has, since a hub that is rebuilt from its objects has another ID.
func (hub *hubState) account() member.Account {
	return cmp.Or(accountIn(hub.secret), member.AccountOf(hub.id))
}

// checkNew refuses the hub itself, a cluster that has joined under another name, and a name that is taken.
func (hub *hubState) checkNew(cluster *v1alpha1.Cluster) error {
	if hub.id == cluster.Spec.ID {
		return errors.New("that cluster is the hub, which cannot be its own member")
	}
	for _, other := range hub.members {
		switch id := cmp.Or(other.Spec.ID, other.Status.ID); {
		case id == cluster.Spec.ID && other.Name != cluster.Name:
			return fmt.Errorf("that cluster is already joined as %s", other.Name)
		case id != cluster.Spec.ID && id != "" && other.Name == cluster.Name:
			return fmt.Errorf("%s is the name of a different cluster; unjoin that first", other.Name)
		}
	}
	return nil
}

// store writes a member's Secret and then its Cluster.
func (hub *hubState) store(ctx context.Context, cluster *v1alpha1.Cluster, secret *corev1.Secret) error {
	err := put(ctx, client.For(hub.Client, kind.Secret), secret, func(old *corev1.Secret) {
		for _, key := range []string{accountAnnotation, memberIDAnnotation, issuedAnnotation, expiresAnnotation} {
			delete(old.Annotations, key)
		}
		if len(secret.Annotations) > 0 {
			old.Annotations = labels.Merge(old.Annotations, secret.Annotations)
		}
		// An agent that has enrolled stays so until the new token is used.
		if hub.joined != nil && hub.joined.Spec.Agent != nil {
			tunnel.CarryOver(old, secret)
		}
		old.Data = secret.Data
	})
	if err != nil {
		return fmt.Errorf("store the credentials: %w", err)
	}
	return put(ctx, client.For(hub.Client, member.Cluster), cluster, func(old *v1alpha1.Cluster) {
		old.Labels = labels.Merge(old.Labels, cluster.Labels)
		old.Spec.Server = cluster.Spec.Server
		old.Spec.Agent = cluster.Spec.Agent
		old.Spec.SecretRef = cluster.Spec.SecretRef
		old.Spec.ID = cluster.Spec.ID
	})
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
