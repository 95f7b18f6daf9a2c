// Package document reads YAML and JSON files as people save them.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Limit is the size of the largest input, in bytes.
const Limit = 16 << 20

// Read returns each document of a YAML or JSON stream as JSON, leaving out empty ones. A repeated key is an error.
func Read(r io.Reader) ([][]byte, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(r, Limit+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if len(text) > Limit {
		return nil, fmt.Errorf("larger than the limit of %d MiB", Limit>>20)
	}
	decoder := yamlv2.NewDecoder(bytes.NewReader(text))
	decoder.SetStrict(true)
	var documents [][]byte
	for {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		document, err := yamlv2.Marshal(value)
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// Load decodes a file that holds exactly one document into a struct.
func Load[T any](path string, into *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	documents, err := Read(file)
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

// Decode decodes a document from Read into a struct. An unknown key is an error that suggests the nearest known one.
func Decode[T any](document []byte, into *T) error {
	unknown, err := kjson.UnmarshalStrict(document, into, kjson.DisallowUnknownFields)
	if err != nil || len(unknown) == 0 {
		return err
	}
	field, ok := errors.AsType[kjson.FieldError](unknown[0])
	if !ok {
		return unknown[0]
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
	if err = suggest.Unknown("key", key, known); parent != "" {
		err = fmt.Errorf("%s: %w", parent, err)
	}
	return err
}

// child returns the type under a key of t, or nil.
func child(t reflect.Type, key string) reflect.Type {
	if t = element(t); t != nil && t.Kind() == reflect.Map {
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

// fields returns those of a struct that have a key.
func fields(t reflect.Type) []reflect.StructField {
	if t = element(t); t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" || keyOf(f) == "-" })
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return key
}
