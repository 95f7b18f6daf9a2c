package document

import (
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"

	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Load decodes a file that holds exactly one document into a struct. An unknown or repeated key is an error.
func Load[T any](path string, into *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	documents, err := (&reader{uniqueKeys: true}).read(file)
	if err == nil && len(documents) != 1 {
		err = fmt.Errorf("it holds %d documents, and must hold one", len(documents))
	}
	if err == nil {
		err = Decode(documents[0], into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Value decodes a document from Read as an API server would get it from kubectl, which sends 2.0 as 2.
// It refuses deep nesting, whose indentation would swell the value when it is printed.
func Value(document []byte) (any, error) {
	var value any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &value); err != nil {
		return nil, err
	}
	return withIntegers(value, 0)
}

func withIntegers(value any, depth int) (_ any, err error) {
	if depth > maxNesting {
		return nil, errTooDeep
	}
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key], err = withIntegers(item, depth+1)
			if err != nil {
				return nil, err
			}
		}
	case []any:
		for i, item := range value {
			value[i], err = withIntegers(item, depth+1)
			if err != nil {
				return nil, err
			}
		}
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return int64(value), nil
		}
	}
	return value, nil
}

// Decode decodes a document from Read into a struct. A repeated key is an error. So is an unknown key, for which the
// error suggests the nearest known one.
func Decode[T any](document []byte, into *T) error {
	faults, err := kjson.UnmarshalStrict(document, into)
	if err != nil || len(faults) == 0 {
		return err
	}
	field, ok := errors.AsType[kjson.FieldError](faults[0])
	if !ok || !strings.HasPrefix(field.Error(), "unknown") {
		return faults[0]
	}
	parent, key := "", field.FieldPath()
	if i := strings.LastIndexByte(key, '.'); i >= 0 {
		parent, key = key[:i], key[i+1:]
	}
	t := reflect.TypeFor[T]()
	for step := range strings.FieldsFuncSeq(parent, func(r rune) bool { return r == '.' }) {
		name, _, _ := strings.Cut(step, "[")
		t = child(t, name)
	}
	var known []string
	for _, f := range fields(t) {
		known = append(known, keyOf(f))
	}
	err = suggest.Unknown("key", key, known)
	if parent != "" {
		err = fmt.Errorf("%s: %w", parent, err)
	}
	return err
}

// child returns the type under a key of t, or nil.
func child(t reflect.Type, key string) reflect.Type {
	t = element(t)
	if t != nil && t.Kind() == reflect.Map {
		return t.Elem()
	}
	for _, f := range fields(t) {
		if keyOf(f) == key {
			return f.Type
		}
	}
	return nil
}

func element(t reflect.Type) reflect.Type {
	for t != nil && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) {
		t = t.Elem()
	}
	return t
}

// fields returns the struct's fields that have a JSON key.
func fields(t reflect.Type) []reflect.StructField {
	t = element(t)
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" || keyOf(f) == "-" })
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return key
}
