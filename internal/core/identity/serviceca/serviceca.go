// Package serviceca keeps, in every namespace of an OpenShift cluster, the ConfigMap into which its
// service CA operator writes. No pod starts there without it.
package serviceca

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

const (
	name    = "openshift-service-ca.crt"
	dataKey = "service-ca.crt"
	// injectKey asks the operator for the certificates.
	injectKey = "service.beta.openshift.io/inject-cabundle"
)

var published = kind.ConfigMap.Only(kind.Scope{Fields: "metadata.name=" + name})

// Controller publishes the ConfigMap, and leaves its content to the operator.
var Controller = loop.Controller{
	Name: "service-ca-certificate-publisher-controller", Aliases: []string{"service-ca-cert-publisher"},
	Account: "service-ca-cert-publisher", Queue: "service_ca_cert_publisher",
	Family: loop.Core, Partition: loop.ByNamespace,
	Summary: "Keeps the ConfigMap " + name + " in each namespace",
	Watches: pernamespace.Watches(published, name),
	Rights:  []rbac.Right{rbac.May(kind.ConfigMap, rbac.Create), rbac.May(kind.ConfigMap, rbac.Update).Named(name)},
	New: func(env *loop.Env) (loop.Syncer, error) {
		c := &controller{published: loop.Cached(env, published), api: client.Updating(env.Client, kind.ConfigMap)}
		return pernamespace.Syncer(env, c.publish), nil
	},
}

type controller struct {
	published cache.View[*corev1.ConfigMap]
	api       client.Updater[*corev1.ConfigMap]
}

func (c *controller) publish(ctx context.Context, namespace string) error {
	cm, exists := c.published.Get(namespace, name)
	var err error
	switch {
	case !exists:
		// Pods mount the key, the operator's own among them, so the key must exist before the operator fills it.
		_, err = c.api.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{injectKey: "true"}},
			Data:       map[string]string{dataKey: ""},
		})
	case cm.Annotations[injectKey] == "true":
		return nil
	default:
		cm = cm.DeepCopy()
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, injectKey, "true")
		_, err = c.api.Update(ctx, cm)
	}
	if err != nil {
		return fmt.Errorf("publish the service CA's ConfigMap: %w", err)
	}
	loop.Log(ctx).Info("published the service CA's ConfigMap")
	return nil
}
