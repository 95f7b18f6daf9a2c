package unknown

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// mark begins each note. It is random, so that nothing that a user writes into a template passes for one.
	mark = rand.Text()
	// missedMark stands in for the note of an object whose unknown fields were not kept.
	missedMark = rand.Text()
	// anyNote spares a process that has met no unknown field the search for notes.
	anyNote atomic.Bool
)

// note is what is kept for an object or a template.
type note struct {
	// Link is the selfLink that the note took the place of.
	Link string `json:"link,omitempty"`
	Rest *rest  `json:"rest,omitempty"`
}

// rest holds the unknown fields of a JSON value: those that its Go type lacks. It is nil if there are none.
type rest struct {
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
	// Within has the unknown fields inside each known field, or inside each of a map's values.
	Within map[string]*rest `json:"within,omitempty"`
	// Items has all of a list's items, so that those which differ only in unknown fields keep their order.
	Items []item `json:"items,omitempty"`
}

type item struct {
	// Digest stands for the item's known fields, and Key is the value of its merge key, if it has one.
	Digest uint64 `json:"digest"`
	Key    string `json:"key,omitempty"`
	Rest   *rest  `json:"rest,omitempty"`
}

func identify(typed reflect.Value, document any, mergeKey string) item {
	digest := fnv.New64a()
	_ = json.NewEncoder(digest).Encode(typed.Interface()) // API types cannot fail to encode.
	identity := item{Digest: digest.Sum64()}
	if fields, _ := document.(map[string]any); fields[mergeKey] != nil {
		identity.Key = fmt.Sprint(fields[mergeKey])
	}
	return identity
}

func noteOf(obj metav1.Object) (n note, ok bool) {
	text, ok := strings.CutPrefix(obj.GetSelfLink(), mark)
	if ok {
		_ = json.Unmarshal([]byte(text), &n) // setNote wrote it.
	}
	return n, ok
}

func setNote(obj metav1.Object, n note) {
	text, _ := json.Marshal(n) // It holds nothing but what was read from JSON.
	anyNote.Store(true)
	obj.SetSelfLink(mark + string(text))
}

// Inherit gives a new object the unknown fields in the metadata and spec of the template that it was made from.
func Inherit(obj, template metav1.Object) {
	obj.SetSelfLink("")
	if Missed(template) {
		obj.SetSelfLink(missedMark)
	} else if n, ok := noteOf(template); ok {
		maps.DeleteFunc(n.Rest.Within, func(name string, _ *rest) bool { return name != "metadata" && name != "spec" })
		setNote(obj, note{Rest: &rest{Within: n.Rest.Within}})
	}
}

// Missed reports whether the object was read without its unknown fields, so that it must not be written back.
func Missed(obj metav1.Object) bool { return obj.GetSelfLink() == missedMark }

// Kept reports whether the object, or a template in it, has unknown fields that only Marshal would write.
func Kept(obj any) bool {
	if !anyNote.Load() {
		return false
	}
	data, err := json.Marshal(obj)
	return err == nil && bytes.Contains(data, []byte(mark))
}

// parse reads JSON into maps, and leaves each number as it is written.
func parse(data []byte) (document any, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&document)
	return document, err
}
