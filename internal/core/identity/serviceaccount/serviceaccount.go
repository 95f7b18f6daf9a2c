// Package serviceaccount gives every namespace the account that its pods run as unless they name another.
package serviceaccount

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/identity/internal/pernamespace"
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
	Watches: pernamespace.Watches(defaults, name),
	Rights:  []rbac.Right{rbac.May(kind.ServiceAccount, rbac.Create)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		c := &controller{accounts: loop.Cached(env, defaults), api: client.For(env.Client, kind.ServiceAccount)}
		return pernamespace.Syncer(env, c.ensureAccount), nil
	},
}

type controller struct {
	accounts cache.View[kind.Object]
	api      client.Objects[*corev1.ServiceAccount]
}

func (c *controller) ensureAccount(ctx context.Context, namespace string) error {
	if _, ok := c.accounts.Get(namespace, name); ok {
		return nil
	}
	if _, err := c.api.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}); err != nil {
		return fmt.Errorf("create the account: %w", err)
	}
	loop.Log(ctx).Info("created the default account")
	return nil
}
