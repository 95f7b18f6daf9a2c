// Package policystatus checks the expressions of ValidatingAdmissionPolicies against the types that they
// match, and reports what it finds in their status.
package policystatus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	k8sdiscovery "k8s.io/client-go/discovery"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const name = "validatingadmissionpolicy-status-controller"

// manager is kube-controller-manager's field manager. After a hand-back, that program could not withdraw another's warnings.
const manager = "validatingadmissionpolicy-status"

// schemaLag is how long a new policy waits for the schema of a served kind, as when it came with its CRD.
const schemaLag = 15 * time.Second

var policies = kind.Define[admissionv1.ValidatingAdmissionPolicy]("validatingadmissionpolicies", kind.ClusterScoped, kind.Protobuf)

// Controller checks each generation of a policy once, and keeps no schema in between.
var Controller = loop.Controller{
	Name: name, Account: name, Queue: "validatingadmissionpolicy-status",
	Family: loop.Core, Partition: loop.Singleton, Workers: 2,
	Summary:  "Type-checks the expressions of admission policies",
	Advisory: true,
	Watches:  []loop.Watch{loop.Self(policies)},
	Rights:   []rbac.Right{rbac.May(policies, rbac.Patch).Sub("status")},
	New: func(env *loop.Env) (loop.Syncer, error) {
		source, err := k8sdiscovery.NewDiscoveryClientForConfig(env.Client.Conn.Config())
		return controller{env, &resolver.ClientDiscoveryResolver{Discovery: source}}, err
	},
}

type controller struct {
	env    *loop.Env
	source resolver.SchemaResolver
}

func (c controller) Sync(ctx context.Context, key loop.Key) error {
	policy, ok := loop.Cached(c.env, policies).Get("", key.Name)
	if !ok || policy.Status.ObservedGeneration >= policy.Generation {
		return nil
	}
	served, err := c.env.Discovery.Refresh(ctx)
	if err != nil {
		return err
	}
	types := &schemas{source: c.source, served: served}
	warnings := (&validating.TypeChecker{SchemaResolver: types, RestMapper: mapper(served)}).Check(policy)
	if types.err != nil {
		return types.err
	}
	if types.unpublished && time.Since(policy.CreationTimestamp.Time) < schemaLag {
		c.env.WakeAfter(key, time.Second)
		return nil
	}
	// An apply with no list at all would prune typeChecking, whose presence says that the check is done.
	list, err := json.Marshal(append([]admissionv1.ExpressionWarning{}, warnings...))
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, `{"apiVersion":%q,"kind":"ValidatingAdmissionPolicy","metadata":{"name":%q,"uid":%q,"resourceVersion":%q},`+
		`"status":{"observedGeneration":%d,"typeChecking":{"expressionWarnings":%s}}}`,
		admissionv1.SchemeGroupVersion, policy.Name, policy.UID, policy.ResourceVersion, policy.Generation, list)
	if _, err := client.For(c.env.Client, policies).Sub("status").Apply(ctx, policy, manager, config); err != nil {
		return fmt.Errorf("report the check: %w", err)
	}
	loop.Log(ctx).Info("checked the policy", "warnings", len(warnings))
	return nil
}

// schemas resolves schemas, and notes the failures that the checker passes over, which would make an unchecked policy look clean.
type schemas struct {
	source      resolver.SchemaResolver
	served      *discovery.Snapshot
	err         error
	unpublished bool
}

func (s *schemas) ResolveSchema(gvk schema.GroupVersionKind) (*spec.Schema, error) {
	resolved, err := s.source.ResolveSchema(gvk)
	if errors.Is(err, resolver.ErrSchemaNotFound) {
		_, served := s.served.Kind(gvk.GroupKind())
		s.unpublished = s.unpublished || served
	} else if err != nil {
		s.err = fmt.Errorf("read the schema of %s: %w", gvk, err)
	}
	return resolved, err
}

func mapper(served *discovery.Snapshot) meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	for _, api := range served.APIs {
		scope := meta.RESTScopeRoot
		if api.Namespaced {
			scope = meta.RESTScopeNamespace
		}
		for _, version := range api.Versions {
			r := api.At(version)
			m.AddSpecific(r.GroupVersionKind(), r.GroupVersionResource, r.GroupVersionResource, scope)
		}
	}
	return m
}
