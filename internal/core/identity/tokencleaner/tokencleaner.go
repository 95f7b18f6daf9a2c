// Package tokencleaner deletes bootstrap tokens that have expired.
package tokencleaner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/cluster-bootstrap/token/api"

	"github.com/flyball-io/flyball/internal/core/identity/internal/bootstraptoken"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Controller deletes each token at its expiration.
var Controller = loop.Controller{
	Name: "token-cleaner-controller", Aliases: []string{"tokencleaner"}, Account: "token-cleaner", Queue: "token_cleaner",
	Family: loop.Core, Partition: loop.Singleton, OptIn: true,
	Summary: "Deletes expired bootstrap tokens",
	Watches: []loop.Watch{loop.Self(bootstraptoken.Kind)},
	Rights:  []rbac.Right{rbac.May(bootstraptoken.Kind, rbac.Delete)},
	New:     func(env *loop.Env) (loop.Syncer, error) { return controller{env}, nil },
}

type controller struct{ env *loop.Env }

// errExpiration does not quote the bad value, which comes from a Secret.
var errExpiration = errors.New("its expiration is not an RFC 3339 time, so the token does not work; mend or delete it")

func (c controller) Sync(ctx context.Context, key loop.Key) error {
	token, ok := loop.Cached(c.env, bootstraptoken.Kind).Get(key.Namespace, key.Name)
	if !ok || token.DeletionTimestamp != nil || len(token.Data[api.BootstrapTokenExpirationKey]) == 0 {
		c.env.Degrade(key.String(), nil)
		return nil
	}
	expiry, err := time.Parse(time.RFC3339, string(token.Data[api.BootstrapTokenExpirationKey]))
	if err != nil {
		c.env.Degrade(key.String(), errExpiration)
		return nil //nolint:nilerr // Only a change to the token mends it.
	}
	c.env.Degrade(key.String(), nil)
	if left := time.Until(expiry); left > 0 {
		c.env.WakeAfter(key, left)
		return nil
	}
	// The token may have been extended since the cache saw it.
	if err := client.For(c.env.Client, bootstraptoken.Kind).Delete(ctx, token, client.IfUnchanged); err != nil {
		return fmt.Errorf("delete the token: %w", err)
	}
	loop.Log(ctx).Info("deleted an expired bootstrap token")
	return nil
}
