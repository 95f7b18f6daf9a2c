// Package serviceaccount gives every namespace the account that its pods run as unless they name another.
package serviceaccount

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const name = "default"

var defaults = kind.ServiceAccount.Only(kind.Scope{Fields: "metadata.name=" + name}).Metadata()

// Controller keeps the ServiceAccount "default" in every namespace that is not being deleted.
var Controller = loop.Controller{
	Name: "serviceaccount-controller", Aliases: []string{"serviceaccount"}, Account: "service-account-controller", Queue: "serviceaccount",
	Family: loop.Core, Partition: loop.ByNamespace,
	Summary: "Keeps the default ServiceAccount in each namespace",
	Watches: []loop.Watch{loop.On(kind.Namespace, (*controller).namespaceChanged), loop.Self(defaults)},
	Rights:  []rbac.Right{rbac.May(kind.ServiceAccount, rbac.Create)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{
			namespaces: loop.Cached(env, kind.Namespace), accounts: loop.Cached(env, defaults),
			api: client.For(env.Client, kind.ServiceAccount),
		}, nil
	},
}

type controller struct {
	namespaces cache.View[*corev1.Namespace]
	accounts   cache.View[kind.Object]
	api        client.Objects[*corev1.ServiceAccount]
}

func (c *controller) namespaceChanged(change loop.Change[*corev1.Namespace]) {
	if change.Added() {
		change.Wake(loop.Key{Namespace: change.New.Name, Name: name})
	}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	if ns, ok := c.namespaces.Get("", key.Namespace); !ok || ns.DeletionTimestamp != nil {
		return nil
	}
	if _, ok := c.accounts.Get(key.Namespace, name); ok {
		return nil
	}
	if _, err := c.api.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name}}); err != nil {
		return fmt.Errorf("create the account: %w", err)
	}
	loop.Log(ctx).Info("created the default account")
	return nil
}
