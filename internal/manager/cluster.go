package manager

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/manager/https"
)

// Discover reaches a cluster and returns what it serves.
func Discover(ctx context.Context, config *rest.Config) (*wire.Conn, *discovery.Snapshot, error) {
	conn, err := wire.Dial(config)
	if err != nil {
		return nil, nil, err
	}
	tracker, err := discovery.New(conn)
	if err != nil {
		return nil, nil, err
	}
	served, err := tracker.Refresh(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use the API server at %s: %w", config.Host, err)
	}
	return conn, served, nil
}

// prepareCluster checks that the required resources are served, and creates the namespaces that Leases need.
func (p Process) prepareCluster(ctx context.Context) error {
	required := p.Config.Federation.Required
	namespaces := namespacesToCreate(p.sliceConfig)
	if len(required) == 0 && len(namespaces) == 0 {
		return nil
	}
	conn, served, err := Discover(ctx, p.REST)
	if err != nil {
		return err
	}
	for _, resource := range required {
		if _, ok := served.Resource(schema.ParseGroupResource(resource)); !ok {
			return fmt.Errorf("federation.required or --controllers switches on %s, which the hub does not serve", resource)
		}
	}
	installer := client.New(client.Options{Conn: conn, Controller: "installer"})
	for _, namespace := range namespaces {
		if err := cluster.EnsureNamespace(ctx, installer, namespace); err != nil {
			return fmt.Errorf("create the namespace %s for a Lease: %w", namespace, err)
		}
	}
	return nil
}

func namespacesToCreate(s config.SliceConfig) (namespaces []string) {
	for _, in := range s.Incumbents {
		if in.CreateNamespace {
			namespaces = append(namespaces, in.Namespace)
		}
	}
	return namespaces
}

// startRights returns the rights that a process needs outside its engine.
func startRights(c *config.Config, s config.SliceConfig, chosen []loop.Controller) (rights []rbac.Right) {
	if c.Serve.HTTPS != nil {
		rights = append(rights, https.Rights...)
	}
	if namespaces := namespacesToCreate(s); len(namespaces) > 0 {
		rights = append(rights, rbac.May(kind.Namespace, rbac.Get).Named(namespaces...), rbac.May(kind.Namespace, rbac.Create))
	}
	var accounts []string
	for _, controller := range chosen {
		if controller.Account != "" && !slices.Contains(accounts, controller.Account) {
			accounts = append(accounts, controller.Account)
		}
	}
	if c.Client.StockAccounts && len(accounts) > 0 {
		create := rbac.May(kind.ServiceAccount.Only(kind.Scope{Namespace: metav1.NamespaceSystem}), rbac.Create)
		rights = append(rights, create, create.Sub("token").Named(accounts...))
	}
	return rights
}
