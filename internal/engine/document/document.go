// Package document reads YAML and JSON files as kubectl does, within limits on time and memory, and writes YAML.
package document

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Read returns each document of a YAML or JSON stream as JSON, leaving out empty ones. Of a repeated key, the last counts.
func Read(in io.Reader) ([][]byte, error) { return new(reader).read(in) }

// reader reads one file.
type reader struct {
	// uniqueKeys makes a repeated key in YAML an error. Decode finds those in JSON.
	uniqueKeys bool

	used      weight
	documents [][]byte
}

func (r *reader) read(in io.Reader) ([][]byte, error) {
	text, err := readText(in)
	if err != nil {
		return nil, err
	}
	r.used.bytes = len(text)
	// The splitter drops a last line that has no end and just fills its buffer.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	sections := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for line := 1; ; {
		section, err := sections.Read()
		if errors.Is(err, io.EOF) {
			return r.documents, nil
		}
		if err == nil {
			err = r.decode(section)
		}
		switch {
		case err != nil && line > 1:
			return nil, fmt.Errorf("in the document that starts at line %d: %w", line, err)
		case err != nil:
			return nil, err
		}
		line += bytes.Count(section, []byte("\n")) + 1
	}
}

func readText(in io.Reader) ([]byte, error) {
	limited := &io.LimitedReader{R: in, N: Limit + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	switch {
	case limited.N == 0 || len(text) > Limit:
		return nil, errTooLarge
	case err != nil:
		return nil, err
	case !utf8.Valid(text):
		// JSON's decoder would put other characters in their place.
		return nil, errors.New("it has bytes that are not UTF-8; save it as UTF-8")
	}
	// To YAML and JSON a lone CR ends a line too, but not to the splitter.
	for i, c := range text {
		if c == '\r' && !bytes.HasPrefix(text[i:], []byte("\r\n")) {
			text[i] = '\n'
		}
	}
	return text, nil
}

// decode takes what stands between two lines of "---": JSON values in a row, or a YAML document. These are the steps of
// apimachinery's YAMLOrJSONDecoder, taken one by one because that decoder can be neither limited nor made strict.
func (r *reader) decode(section []byte) error {
	if err := r.spend(documentParts + countParts(section)); err != nil {
		return err
	}
	yaml := section
	if utilyaml.IsJSONBuffer(section) {
		decoder := json.NewDecoder(bytes.NewReader(section))
		for {
			var document json.RawMessage
			if decoder.Decode(&document) != nil {
				break // What is left is empty, or YAML, whose parser reports any fault.
			}
			if err := r.spend(documentParts); err != nil {
				return err
			}
			r.keep(document)
			yaml = bytes.TrimLeft(section[decoder.InputOffset():], " \t")
		}
	}
	return r.decodeYAML(yaml)
}

func (r *reader) decodeYAML(yaml []byte) error {
	parts := countParts(yaml)
	if parts > maxYAMLParts {
		return errYAMLParts
	}
	unmarshal := utilyaml.Unmarshal
	if needsInspection(yaml) {
		room := weight{bytes: Limit - r.used.bytes, parts: min(maxFileParts-r.used.parts, maxYAMLParts-parts)}
		aliased, err := inspect(yaml, room, r.uniqueKeys)
		if err != nil {
			return err
		}
		r.used.add(aliased)
	} else if r.uniqueKeys {
		unmarshal = utilyaml.UnmarshalStrict
	}
	var document json.RawMessage
	err := unmarshal(yaml, &document)
	if repeated, ok := errors.AsType[*yamlv2.TypeError](err); ok {
		return errors.New(repeated.Errors[0]) // The whole error has a line for each repeated key.
	}
	r.keep(document)
	return err
}

func (r *reader) keep(document []byte) {
	if len(document) > 0 && string(document) != "null" {
		r.documents = append(r.documents, document)
	}
}

// Marshal returns a value's JSON form as YAML, with control characters escaped. The Marshal of sigs.k8s.io/yaml
// parses that JSON as YAML, which changes some characters and refuses others.
func Marshal(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	plain, err := Value(text)
	if err != nil {
		return nil, err
	}
	return yamlv2.Marshal(plain)
}
