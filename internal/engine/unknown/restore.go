package unknown

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Marshal is json.Marshal, with the unknown fields in place of their notes. obj is a pointer. An unknown field goes
// with whatever it was in: if that has been removed, or is a list item without a key and has been changed, it is left out.
func Marshal(obj any) ([]byte, error) {
	data, err := json.Marshal(obj)
	if err != nil || !anyNote.Load() || !bytes.Contains(data, []byte(mark)) {
		return data, err
	}
	return restored(obj, data, nil)
}

// MergePatch returns the merge patch for the object, with the unknown fields of the items in the lists that it replaces.
func MergePatch(obj metav1.Object, patch []byte) ([]byte, error) {
	n, ok := noteOf(obj)
	if !ok {
		return patch, nil
	}
	patched := reflect.New(reflect.TypeOf(obj).Elem()).Interface()
	if err := json.Unmarshal(patch, patched); err != nil {
		return nil, err
	}
	n.Rest.dropOutsideLists()
	return restored(patched, patch, n.Rest)
}

func (r *rest) dropOutsideLists() {
	r.Fields = nil
	for _, inner := range r.Within {
		inner.dropOutsideLists()
	}
}

func restored(obj any, data []byte, r *rest) ([]byte, error) {
	document, err := parse(data)
	if err != nil {
		return nil, err
	}
	restore(reflect.ValueOf(obj), document, r, "")
	return json.Marshal(document)
}

// restore adds the unknown fields to the value's document. It descends even where r is nil, to find the notes of templates.
func restore(v reflect.Value, document any, r *rest, mergeKey string) {
	v = reflect.Indirect(v)
	if r == nil {
		r = &rest{}
	}
	switch document := document.(type) {
	case map[string]any:
		if v.Kind() == reflect.Struct {
			restoreStruct(v, document, r)
		}
		if v.Kind() == reflect.Map {
			for key, value := range v.Seq2() {
				restore(value, document[key.String()], r.Within[key.String()], "")
			}
		}
	case []any:
		if v.Kind() == reflect.Slice && v.Len() == len(document) {
			for i, inner := range match(v, document, r.Items, mergeKey) {
				restore(v.Index(i), document[i], inner, "")
			}
		}
	}
}

func restoreStruct(v reflect.Value, document map[string]any, r *rest) {
	s := shapeOf(v.Type())
	if meta := s.metadata(v); meta != nil {
		if n, ok := noteOf(meta); ok {
			r = n.Rest
			restoreLink(document, n.Link)
		}
	}
	for name, value := range document {
		if f, known := s[name]; known {
			restore(v.FieldByIndex(f.index), value, r.Within[name], f.mergeKey)
		}
	}
	for name, value := range r.Fields {
		document[name] = value
	}
}

func restoreLink(document map[string]any, link string) {
	meta, _ := document["metadata"].(map[string]any)
	delete(meta, "selfLink")
	if link != "" {
		meta["selfLink"] = link
	}
}

// match returns the unknown fields of each item of the list. An item gets those of the first former item that was equal
// to it, or else of the first that had its key.
func match(v reflect.Value, document []any, former []item, mergeKey string) []*rest {
	rests := make([]*rest, len(document))
	if len(former) == 0 {
		return rests
	}
	former = slices.Clone(former)
	take := func(i int, same func(item) bool) bool {
		j := slices.IndexFunc(former, same)
		if j >= 0 {
			rests[i] = former[j].Rest
			former = slices.Delete(former, j, j+1)
		}
		return j >= 0
	}
	keys := make([]string, len(document))
	for i := range document {
		now := identify(v.Index(i), document[i], mergeKey)
		if !take(i, func(was item) bool { return was.Digest == now.Digest }) {
			keys[i] = now.Key
		}
	}
	for i, key := range keys {
		if key != "" {
			take(i, func(was item) bool { return was.Key == key })
		}
	}
	return rests
}
