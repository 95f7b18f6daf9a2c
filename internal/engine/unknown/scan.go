package unknown

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// watched has, for the types that are never written back whole, the parts that are copied or that a patch replaces.
// A new field anywhere else in a pod or a node does no harm, and JSON would cost most there.
var watched = map[reflect.Type][]string{
	reflect.TypeFor[corev1.Pod]():                   {"ObjectMeta.OwnerReferences", "Spec.Volumes.VolumeSource.Ephemeral", "Status.ResourceClaimStatuses"},
	reflect.TypeFor[corev1.Node]():                  {"ObjectMeta.OwnerReferences", "Spec.Taints", "Status.Addresses", "Status.VolumesAttached"},
	reflect.TypeFor[metav1.PartialObjectMetadata](): {"ObjectMeta.OwnerReferences"},
}

// Scan reports whether an answer in protobuf has fields that the object or list decoded from it lacks. If so, Missed
// holds for the object, or for every item of the list.
func Scan(answer []byte, decoded runtime.Object) bool {
	// An answer is a magic number, and an envelope whose second field is the object.
	envelope := message{partial: true, fields: []*message{2: messageOf(reflect.TypeOf(decoded).Elem())}}
	if !envelope.exceeded(answer[len("k8s\x00"):]) {
		return false
	}
	miss := func(obj runtime.Object) error {
		if obj, ok := obj.(metav1.Object); ok {
			obj.SetSelfLink(missedMark)
		}
		return nil
	}
	_ = miss(decoded)
	_ = meta.EachListItem(decoded, miss) // It fails for what is no list.
	return true
}

// message describes the protobuf fields that a Go struct can hold.
type message struct {
	// fields is indexed by number, and nil for those that are unknown.
	fields []*message
	// partial says that fields it lacks do not matter.
	partial bool
}

// opaque is a field that has nothing in it to look at.
var opaque = &message{partial: true}

// exceeded reports whether the encoded message has a field that m lacks.
func (m *message) exceeded(data []byte) bool {
	for len(data) > 0 {
		number, form, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return false // The decoder has accepted it, so it is not protobuf of the expected form.
		}
		size := protowire.ConsumeFieldValue(number, form, data[tagSize:])
		if size < 0 {
			return false
		}
		var inner *message
		if int(number) < len(m.fields) {
			inner = m.fields[number]
		}
		if inner == nil && !m.partial {
			return true
		}
		if inner != nil && inner != opaque && form == protowire.BytesType {
			if body, _ := protowire.ConsumeBytes(data[tagSize:]); inner.exceeded(body) {
				return true
			}
		}
		data = data[tagSize+size:]
	}
	return false
}

func (m *message) set(number int, inner *message) {
	for len(m.fields) <= number {
		m.fields = append(m.fields, nil)
	}
	m.fields[number] = inner
}

var messages sync.Map // reflect.Type to *message

func messageOf(t reflect.Type) *message {
	if known, ok := messages.Load(t); ok {
		return known.(*message)
	}
	m := describe(t, nil, map[reflect.Type]*message{})
	messages.Store(t, m)
	return m
}

// describe looks only along the paths, if there are any. whole has the messages begun so far, since types may contain themselves.
func describe(t reflect.Type, paths []string, whole map[reflect.Type]*message) *message {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice:
		return describe(t.Elem(), paths, whole)
	case t.Kind() == reflect.Map:
		// A map travels as messages of a key and a value.
		if value := describe(t.Elem(), paths, whole); value != opaque {
			return &message{partial: true, fields: []*message{2: value}}
		}
		return opaque
	case t.Kind() != reflect.Struct || encodesItself(t):
		return opaque
	case watched[t] != nil:
		paths = watched[t]
	case isList(t):
		paths = []string{"Items"}
	case paths == nil && whole[t] != nil:
		return whole[t]
	}
	m := &message{partial: paths != nil}
	if !m.partial {
		whole[t] = m
	}
	for f := range t.Fields() {
		tag := strings.Split(f.Tag.Get("protobuf"), ",")
		if len(tag) < 2 {
			continue
		}
		number, _ := strconv.Atoi(tag[1]) // The generator of the type's encoder has read it too.
		if further := under(f.Name, paths); further != nil || !m.partial || slices.Contains(paths, f.Name) {
			m.set(number, describe(f.Type, further, whole))
		}
	}
	return m
}

func isList(t reflect.Type) bool {
	_, hasHead := t.FieldByName("ListMeta")
	_, hasItems := t.FieldByName("Items")
	return hasHead && hasItems
}

// under returns what follows the name in the paths that begin with it.
func under(name string, paths []string) (further []string) {
	for _, path := range paths {
		if tail, ok := strings.CutPrefix(path, name+"."); ok {
			further = append(further, tail)
		}
	}
	return further
}
