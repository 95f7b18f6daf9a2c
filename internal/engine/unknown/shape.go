package unknown

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shape describes the JSON fields that a Go struct can hold, by name.
type shape map[string]field

type field struct {
	index []int
	// mergeKey names what identifies the items, if the field is a list.
	mergeKey string
}

var shapes sync.Map // reflect.Type to shape

// shapeOf returns nil for a struct that has an encoding of its own, such as a time or a quantity.
func shapeOf(t reflect.Type) shape {
	if known, ok := shapes.Load(t); ok {
		return known.(shape)
	}
	var s shape
	if !encodesItself(t) {
		s = fieldsOf(t)
	}
	shapes.Store(t, s)
	return s
}

func encodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func fieldsOf(t reflect.Type) shape {
	s := shape{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" {
			for name, inlined := range fieldsOf(f.Type) {
				s[name] = field{append([]int{f.Index[0]}, inlined.index...), inlined.mergeKey}
			}
		} else if f.IsExported() && name != "-" {
			s[cmp.Or(name, f.Name)] = field{f.Index, cmp.Or(f.Tag.Get("patchMergeKey"), "name")}
		}
	}
	return s
}

// metadata returns the metadata of an object or a template, and nil for any other struct.
func (s shape) metadata(v reflect.Value) *metav1.ObjectMeta {
	f, ok := s["metadata"]
	if !ok || !v.CanAddr() {
		return nil
	}
	meta, _ := v.FieldByIndex(f.index).Addr().Interface().(*metav1.ObjectMeta)
	return meta
}
