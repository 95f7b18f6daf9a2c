package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

// Limit is the size of the largest input in bytes, with its aliases written out.
const Limit = 32 << 20

const (
	// Decoders take time and memory by the number of keys, items and collections, which are a text's parts.
	// One takes about 100 bytes for as long as it is kept, and 250 while its YAML document is decoded.
	maxFileParts, maxYAMLParts = 3_000_000, 1_500_000
	// collectionParts is what a map or a list counts as.
	collectionParts = 3
	// documentParts is what it takes to start on a document.
	documentParts = 20
	maxNesting    = 256
)

var (
	errTooLarge  = fmt.Errorf("larger than the limit of %d MiB", Limit>>20)
	errTooDeep   = fmt.Errorf("nested deeper than the limit of %d", maxNesting)
	errFileParts = fmt.Errorf("more keys, items and collections than the limit of %d for a file; split it", maxFileParts)
	errYAMLParts = fmt.Errorf("more keys, items and collections than the limit of %d for a YAML document; split it", maxYAMLParts)
)

// weight is how much there is to decode.
type weight struct{ bytes, parts int }

func (w *weight) add(more weight) {
	w.bytes += more.bytes
	w.parts += more.parts
}

// admit refuses a section that the decoder should not be given. The decoder itself cannot be stopped.
func (r *reader) admit(section []byte) error {
	r.used.parts += documentParts + countParts(section)
	if r.used.parts > maxFileParts {
		return errFileParts
	}
	yaml, err := r.skipJSON(section)
	if err != nil {
		return err
	}
	parts := countParts(yaml)
	if parts > maxYAMLParts {
		return errYAMLParts
	}
	if !r.uniqueKeys && !mayHaveAliases(yaml) && !mayEndEarly(yaml) {
		return nil
	}
	room := weight{bytes: Limit - r.used.bytes, parts: min(maxFileParts-r.used.parts, maxYAMLParts-parts)}
	aliased, err := inspect(yaml, room, r.uniqueKeys)
	r.used.add(aliased)
	return err
}

// skipJSON returns the end of a section that the decoder will read as YAML.
func (r *reader) skipJSON(section []byte) ([]byte, error) {
	if !utilyaml.IsJSONBuffer(section[:min(len(section), lookahead)]) {
		return section, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(section))
	var end int64
	for value := new(json.RawMessage); decoder.Decode(value) == nil; end = decoder.InputOffset() {
		r.used.parts += documentParts
		if r.used.parts > maxFileParts {
			return nil, errFileParts
		}
		if !r.uniqueKeys {
			continue
		}
		repeated, err := kjson.UnmarshalStrict(*value, new(any), kjson.DisallowDuplicateFields)
		if err != nil {
			return nil, err
		}
		if len(repeated) > 0 {
			return nil, repeated[0]
		}
	}
	return bytes.TrimLeftFunc(section[end:], func(c rune) bool { return c != '\n' && unicode.IsSpace(c) }), nil
}

// countParts estimates from punctuation alone, also that in strings and comments, so that it errs on the high side.
func countParts(text []byte) (parts int) {
	for i, c := range text {
		switch c {
		case '{', '[':
			parts += collectionParts
		case ',', '?':
			parts++
		case '<', '>', '&':
			// JSON takes six bytes for each of these.
			parts++
		case '-':
			if i+1 < len(text) && !isWord(text[i+1]) {
				parts += collectionParts
			}
		case ':':
			parts++
			// A key with no value on its line opens a collection.
			value := bytes.TrimLeft(text[i+1:], " \t")
			if len(value) > 0 && bytes.IndexByte([]byte("\r\n#&!"), value[0]) >= 0 {
				parts += collectionParts
			}
		}
	}
	return parts
}

// isWord reports whether a dash before c is part of a word, and so begins no item.
func isWord(c byte) bool { return c > ' ' && c <= '~' }

// nesting returns the depth of valid JSON.
func nesting(document []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}
