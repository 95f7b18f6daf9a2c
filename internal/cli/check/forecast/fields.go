package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/unknown"
)

// Field is one value that would change. Old or New is nil where the field is absent.
type Field struct {
	Path string `json:"path"`
	Old  any    `json:"old,omitempty"`
	New  any    `json:"new,omitempty"`
	// Hidden is set, and the values are not, in a Secret.
	Hidden bool `json:"hidden,omitempty"`
}

// bookkeeping names the paths that identify an object, and that a write only repeats.
var bookkeeping = []string{"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion", "metadata.managedFields"}

// compare returns what an update changes, and what it withdraws.
func compare(w client.Write) (_ []Field, withdraws []string, _ error) {
	before, err := unknown.Marshal(w.Old)
	if err != nil {
		return nil, nil, err
	}
	after, err := result(w, before)
	if err != nil {
		return nil, nil, err
	}
	fields, err := changedFields(w, before, after)
	if err != nil {
		return nil, nil, err
	}
	withdraws, err = withdrawn(w.Resource.GroupResource().String(), before, after)
	return fields, withdraws, err
}

func changedFields(w client.Write, before, after []byte) ([]Field, error) {
	var old, changed any
	if err := cmp.Or(utiljson.Unmarshal(before, &old), utiljson.Unmarshal(after, &changed)); err != nil {
		return nil, err
	}
	fields := diff("", old, changed)
	if w.Subresource == "scale" {
		// The old object is the scaled one, which has only this in common with a Scale.
		fields = slices.DeleteFunc(fields, func(f Field) bool { return f.Path != "spec.replicas" })
	}
	return fields, nil
}

// result returns the object as the write would leave it. A server-side apply is taken as a merge.
func result(w client.Write, before []byte) ([]byte, error) {
	switch w.PatchType {
	case "":
		return unknown.Marshal(w.New)
	case types.JSONPatchType:
		patch, err := jsonpatch.DecodePatch(w.Patch)
		if err != nil {
			return nil, err
		}
		return patch.Apply(before)
	case types.StrategicMergePatchType:
		schema, err := kind.Scheme.New(w.Resource.GroupVersionKind())
		if err != nil {
			schema = &metav1.PartialObjectMetadata{}
		}
		return strategicpatch.StrategicMergePatch(before, w.Patch, schema)
	}
	return jsonpatch.MergePatch(before, w.Patch)
}

// diff descends into maps, and into lists that keep their length.
func diff(path string, old, changed any) []Field {
	if reflect.DeepEqual(old, changed) || slices.Contains(bookkeeping, path) {
		return nil
	}
	var fields []Field
	oldMap, wasMap := old.(map[string]any)
	newMap, isMap := changed.(map[string]any)
	if (wasMap || old == nil) && (isMap || changed == nil) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			fields = append(fields, diff(child(path, key), oldMap[key], newMap[key])...)
		}
		return fields
	}
	oldList, _ := old.([]any)
	newList, _ := changed.([]any)
	if len(oldList) == 0 || len(oldList) != len(newList) {
		return []Field{{Path: path, Old: old, New: changed}}
	}
	for i := range oldList {
		fields = append(fields, diff(fmt.Sprintf("%s[%d]", path, i), oldList[i], newList[i])...)
	}
	return fields
}

func child(path, key string) string {
	if strings.ContainsAny(key, "./[] \n") {
		return fmt.Sprintf("%s[%q]", path, key)
	}
	return strings.TrimPrefix(path+"."+key, ".")
}
