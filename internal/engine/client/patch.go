package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/unknown"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Patch sends a patch. Put the object's UID or resourceVersion in it where that matters. In a list that a merge patch
// replaces, the items keep their unknown fields.
func (o Objects[T]) Patch(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (result T, err error) {
	if hasList := bytes.ContainsRune(patch, '['); hasList && patchType == types.MergePatchType {
		if err := wire.Whole(obj); err != nil {
			return result, err
		}
		if patch, err = unknown.MergePatch(obj, patch); err != nil {
			return result, fmt.Errorf("make a patch for %s %s: %w", o.source.Resource, obj.GetName(), err)
		}
	}
	w := o.call("patch", obj, func() *rest.Request { return o.patchRequest(obj, patchType, patch) })
	w.Old, w.Patch, w.PatchType = obj, patch, patchType
	return o.send(ctx, w, obj)
}

func (o Objects[T]) patchRequest(obj T, patchType types.PatchType, patch []byte) *rest.Request {
	// Name refuses an empty name, which would otherwise address the collection.
	return o.request(http.MethodPatch, obj.GetNamespace(), "").Name(obj.GetName()).SetHeader("Content-Type", string(patchType)).Body(patch)
}

// Apply is a forced server-side apply of the JSON in config, as the field manager. obj only names the target.
func (o Objects[T]) Apply(ctx context.Context, obj T, manager string, config []byte) (T, error) {
	w := o.call("apply", obj, func() *rest.Request {
		// An apply refuses unknown fields whatever the validation, which would only parse the body again to warn of repeated keys.
		return o.As(manager).patchRequest(obj, types.ApplyYAMLPatchType, config).Param("force", "true").Param("fieldValidation", "Ignore")
	})
	w.Old, w.Patch, w.PatchType = o.client.cached(w.Resource, w.Namespace, w.Name), config, types.ApplyYAMLPatchType
	return o.send(ctx, w, obj)
}

// ApplyNew is an Apply that can only create: it fails with a conflict if the name is taken, in a dry pass too.
// It sets the resourceVersion of obj.
func (o Objects[T]) ApplyNew(ctx context.Context, obj T, manager string) (result T, _ error) {
	if o.client.Dry() {
		_, err := o.Get(ctx, obj.GetNamespace(), obj.GetName())
		if err == nil {
			err = apierrors.NewConflict(o.source.GroupResource(), obj.GetName(), errors.New("it exists"))
		}
		if IgnoreGone(err) != nil {
			return result, err
		}
	}
	// No object has this version, and the server checks it only against an object that exists.
	obj.SetResourceVersion("1")
	config, err := json.Marshal(obj)
	if err != nil {
		return result, err
	}
	return o.Apply(ctx, obj, manager, config)
}

// Edit lets change alter a copy of the object and patches in the difference, if there is any. It fails
// with a conflict if the object has changed since it was read. What the cache trimmed is left as it is.
func (o Objects[T]) Edit(ctx context.Context, obj T, change func(T)) (T, error) {
	return o.edit(ctx, obj, change, true)
}

// Merge is Edit for changes that stay right whatever else has changed, such as removing a finalizer from a
// pod: it demands only the same UID. It never erases an item that someone else has added since the object was read.
// A change that cannot be sent item by item, as to a list of a custom resource, may therefore conflict as in Edit.
func (o Objects[T]) Merge(ctx context.Context, obj T, change func(T)) (T, error) {
	return o.edit(ctx, obj, change, false)
}

func (o Objects[T]) edit(ctx context.Context, obj T, change func(T), unchanged bool) (result T, _ error) {
	edited := obj.DeepCopyObject().(T)
	change(edited)
	if reflect.DeepEqual(obj, edited) {
		return obj, nil
	}
	if err := wire.Whole(obj); err != nil {
		return result, err
	}
	patchType, patch, err := o.difference(obj, edited)
	if err == nil && !unchanged {
		var byItem bool
		byItem, err = itemize(patch, patchType, obj)
		unchanged = !byItem
	}
	if err != nil {
		return result, fmt.Errorf("make a patch for %s %s: %w", o.source.Resource, obj.GetName(), err)
	}
	if len(patch) == 0 {
		return obj, nil
	}
	metadata, _ := patch["metadata"].(map[string]any)
	if metadata == nil {
		metadata = map[string]any{}
	}
	patch["metadata"] = metadata
	if unchanged {
		// No other object of this name can have the version, so it stands for the UID too.
		metadata["resourceVersion"] = obj.GetResourceVersion()
	} else {
		metadata["uid"] = obj.GetUID()
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return result, err
	}
	w := o.call("patch", obj, func() *rest.Request { return o.patchRequest(obj, patchType, data) })
	w.Old, w.Patch, w.PatchType = obj, data, patchType
	return o.send(ctx, w, edited)
}

// difference is a strategic patch for built-in kinds, which addresses list items by key, and else a merge patch.
func (o Objects[T]) difference(old, edited T) (types.PatchType, map[string]any, error) {
	from, to := withoutEqualParts(old, edited)
	before, err := unknown.Marshal(from)
	if err != nil {
		return "", nil, err
	}
	after, err := unknown.Marshal(to)
	if err != nil {
		return "", nil, err
	}
	patchType := types.MergePatchType
	var data []byte
	if o.source.Form == kind.Protobuf {
		patchType = types.StrategicMergePatchType
		data, err = strategicpatch.CreateTwoWayMergePatch(before, after, old)
	} else {
		data, err = jsonpatch.CreateMergePatch(before, after)
	}
	if err != nil {
		return "", nil, err
	}
	var patch map[string]any
	return patchType, patch, utiljson.Unmarshal(data, &patch)
}

// withoutEqualParts spares a diff the top-level fields that two untyped objects share, which are most of their bulk.
func withoutEqualParts(old, edited kind.Object) (from, to any) {
	untyped, ok := old.(*unstructured.Unstructured)
	if !ok {
		return old, edited
	}
	a, b := maps.Clone(untyped.Object), maps.Clone(edited.(*unstructured.Unstructured).Object)
	for key, value := range a {
		if other, ok := b[key]; ok && reflect.DeepEqual(value, other) {
			delete(a, key)
			delete(b, key)
		}
	}
	return a, b
}
