package client

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// itemize rewrites a patch of old to name the items that it removes from the metadata. A diff gives null for a
// list or map that has lost its last item, and that would also erase what others have added since old was read.
// It reports whether the whole patch now leaves such additions alone.
func itemize(patch map[string]any, patchType types.PatchType, old kind.Object) (bool, error) {
	var schema strategicpatch.LookupPatchMeta
	if patchType == types.StrategicMergePatchType {
		var err error
		if schema, err = strategicpatch.NewPatchMetaFromStruct(old); err != nil {
			return false, err
		}
	}
	metadata, _ := patch["metadata"].(map[string]any)
	emptied := func(field string) bool {
		value, present := metadata[field]
		return present && value == nil
	}
	if emptied("labels") {
		metadata["labels"] = removalOf(old.GetLabels())
	}
	if emptied("annotations") {
		metadata["annotations"] = removalOf(old.GetAnnotations())
	}
	// Only a strategic patch can name an item of a list.
	if schema != nil && emptied("finalizers") {
		delete(metadata, "finalizers")
		metadata["$deleteFromPrimitiveList/finalizers"] = old.GetFinalizers()
	}
	if schema != nil && emptied("ownerReferences") {
		var removals []any
		for _, owner := range old.GetOwnerReferences() {
			removals = append(removals, map[string]any{"$patch": "delete", "uid": owner.UID})
		}
		metadata["ownerReferences"] = removals
	}
	if !overwrites(patch, nil, schema) {
		return true, nil
	}
	// A null may only remove a plain value, which it takes the whole object to tell.
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(old)
	if err != nil {
		return false, err
	}
	return !overwrites(patch, before, schema), nil
}

func removalOf(items map[string]string) map[string]any {
	removal := map[string]any{}
	for key := range items {
		removal[key] = nil
	}
	return removal
}

// overwrites reports whether a patch may replace or remove a whole list or map. schema is nil for a JSON merge
// patch, and below a field that the Go type lacks. before is nil where the old value is not known.
func overwrites(patch, before map[string]any, schema strategicpatch.LookupPatchMeta) bool {
	for field, value := range patch {
		namesItems := strings.HasPrefix(field, "$setElementOrder/") || strings.HasPrefix(field, "$deleteFromPrimitiveList/")
		if !namesItems && overwritesField(field, value, before[field], schema) {
			return true
		}
	}
	return false
}

func overwritesField(field string, value, before any, schema strategicpatch.LookupPatchMeta) bool {
	switch value := value.(type) {
	case nil:
		switch before.(type) {
		case string, bool, int64, float64:
			return false
		}
		return true
	case map[string]any:
		old, _ := before.(map[string]any)
		if schema == nil {
			return overwrites(value, old, nil)
		}
		inner, meta, err := schema.LookupPatchMetadataForStruct(field)
		if err != nil {
			return overwrites(value, old, nil)
		}
		return slices.Contains(meta.GetPatchStrategies(), "replace") || overwrites(value, old, inner)
	case []any:
		if schema == nil {
			return true
		}
		inner, meta, err := schema.LookupPatchMetadataForSlice(field)
		if err != nil || !slices.Contains(meta.GetPatchStrategies(), "merge") {
			return true
		}
		return slices.ContainsFunc(value, func(item any) bool {
			fields, _ := item.(map[string]any)
			return overwrites(fields, nil, inner)
		})
	}
	return false
}
