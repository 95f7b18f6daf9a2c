package why

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/kindname"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

func (g *gatherer) deleting(ctx context.Context, r *reader, obj object) diagnosis.Finding {
	var finalizers []diagnosis.Finding
	for _, name := range slices.Compact(slices.Sorted(slices.Values(diagnosis.Finalizers(obj)))) {
		if name == v1alpha1.FederationFinalizer && r == g.clusters[""].reader {
			finalizers = append(finalizers, diagnosis.Leaving(obj, g.unreadyMembers(ctx, obj)))
		} else {
			finalizers = append(finalizers, diagnosis.Finalizer(obj, name, r.remains(ctx, obj, name)))
		}
	}
	return diagnosis.Deleting(obj, finalizers, g.now)
}

// remains finds the objects that a finalizer may wait for.
func (r *reader) remains(ctx context.Context, obj object, finalizer string) diagnosis.SearchResult {
	switch finalizer {
	case diagnosis.NamespaceContent:
		remains := r.search(ctx, r.deletable(obj.GetName()), anything)
		remains.Undiscovered = r.served.Failed
		return remains
	case metav1.FinalizerDeleteDependents:
		return r.search(ctx, r.deletable(obj.GetNamespace()), func(dependent object) bool {
			return slices.ContainsFunc(dependent.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return owner.UID == obj.GetUID() && ptr.Deref(owner.BlockOwnerDeletion, false)
			})
		})
	case convention.Finalizer:
		return r.children(ctx, obj)
	case diagnosis.ClaimProtection:
		return r.search(ctx, []kind.Source{whole(kind.Pod, obj.GetNamespace(), "")}, anything)
	case diagnosis.CRDCleanup:
		if api, ok := r.served.Resource(schema.ParseGroupResource(obj.GetName())); ok {
			return r.search(ctx, []kind.Source{{Resource: api.Resource, Form: kind.MetadataOnly}}, anything)
		}
	}
	return diagnosis.SearchResult{}
}

// deletable returns a metadata source for each kind that can be deleted, in the namespace or, if that is empty, anywhere.
// It leaves out Events, which block no deletion.
func (r *reader) deletable(namespace string) []kind.Source {
	var sources []kind.Source
	for _, api := range r.served.APIs {
		inScope := api.Namespaced || namespace == ""
		isEvent := api.Kind == "Event" && !kindname.Custom(api.Group)
		if api.Can("list", "delete") && inScope && !isEvent {
			sources = append(sources, kind.Source{Resource: api.Resource, Form: kind.MetadataOnly, Namespace: namespace})
		}
	}
	return sources
}
