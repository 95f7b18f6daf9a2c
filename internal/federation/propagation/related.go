package propagation

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// hasFinalizer reports whether the object may have copies.
func hasFinalizer(obj kind.Object) bool {
	return reconcile.HasFinalizer(obj, v1alpha1.FederationFinalizer) || handedBack(obj)
}

// recordOf returns the record of an object that has the finalizer. On any other object, a record was pasted from elsewhere.
func recordOf(obj *kinds.Object) placement.Record {
	if !hasFinalizer(obj) {
		return placement.Record{}
	}
	record, _ := placement.ReadRecord(obj.GetAnnotations()) // The object's own sync replaces a record that cannot be read.
	return record
}

func isDependency(resource string) bool {
	return resource == kinds.ConfigMaps || resource == kinds.Secrets || resource == kinds.ServiceAccounts
}

// dependencies returns the keys of the objects that a workload needs.
func dependencies(obj *kinds.Object) (keys []loop.Key) {
	for _, need := range recordOf(obj).Needs {
		resource, name, _ := strings.Cut(need, "/")
		if isDependency(resource) {
			keys = append(keys, loop.Key{Kind: resource, Namespace: obj.GetNamespace(), Name: name})
		}
	}
	return keys
}

var byDependency = &cache.Index[*kinds.Object]{Values: func(obj *kinds.Object) (values []string) {
	for _, key := range dependencies(obj) {
		values = append(values, key.String())
	}
	return values
}}

// dependents returns the workloads that need the object.
func (snap *snapshot) dependents(key loop.Key) (found []*kinds.Object) {
	for _, k := range snap.kinds {
		if k.Workload() {
			found = append(found, k.by(byDependency, key.String())...)
		}
	}
	return found
}

func targetID(namespace, kindName, name string) string {
	return namespace + "/" + kindName + "/" + name
}

var byTarget = &cache.Index[*kinds.Object]{Values: func(hpa *kinds.Object) []string {
	return []string{targetID(hpa.GetNamespace(), kinds.Text(hpa, "spec", "scaleTargetRef", "kind"), kinds.Text(hpa, "spec", "scaleTargetRef", "name"))}
}}

// autoscalersOf returns the autoscalers that target the object, sorted by name.
func (snap *snapshot) autoscalersOf(obj *kinds.Object) []*kinds.Object {
	found := snap.kinds[kinds.Autoscalers].by(byTarget, targetID(obj.GetNamespace(), obj.GetKind(), obj.GetName()))
	slices.SortFunc(found, func(a, b *kinds.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return found
}

// targetOf returns what an autoscaler scales, if that is watched.
func (snap *snapshot) targetOf(hpa *kinds.Object) (*hubKind, *kinds.Object) {
	for _, k := range snap.kinds {
		if k.resource.Kind == kinds.Text(hpa, "spec", "scaleTargetRef", "kind") {
			return k, k.get(hpa.GetNamespace(), kinds.Text(hpa, "spec", "scaleTargetRef", "name"))
		}
	}
	return nil, nil
}
