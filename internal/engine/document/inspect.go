package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	yamlv3 "go.yaml.in/yaml/v3"
)

var (
	anchorPattern = regexp.MustCompile(`&[\w-]`)
	aliasPattern  = regexp.MustCompile(`\*[\w-]`)
	mergePattern  = regexp.MustCompile(`<<[ \t]*:`)
)

// needsInspection reports whether the decoder alone might mishandle a YAML document. It does not limit the bytes that
// aliases add, in strict mode it takes the override of a merged key for a repeat, and it ignores what follows the
// document's end. Any other document is parsed only once.
func needsInspection(yaml []byte) bool {
	mayHaveAliases := anchorPattern.Match(yaml) && aliasPattern.Match(yaml)
	return mayHaveAliases || mergePattern.Match(yaml) || mayEndEarly(yaml)
}

// mayEndEarly reports whether more could follow the first document, which the decoder would drop without a word.
func mayEndEarly(yaml []byte) bool {
	if bytes.Contains(yaml, []byte("\n...")) {
		return true
	}
	for line := range bytes.Lines(yaml) {
		content := bytes.TrimSpace(line)
		if len(content) > 0 && content[0] != '#' && !bytes.HasPrefix(line, []byte("---")) {
			// The document ends with its closing brace, or at the first line that is indented less.
			return line[0] == '{' || line[0] == ' '
		}
	}
	return false
}

// inspect looks in a YAML document's syntax tree for what the decoder does not report, and returns what the aliases add.
// No value is taken from the tree.
func inspect(yaml []byte, room weight, uniqueKeys bool) (weight, error) {
	decoder := yamlv3.NewDecoder(bytes.NewReader(yaml))
	var root yamlv3.Node
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return weight{}, nil
	}
	if err != nil {
		return weight{}, err
	}
	if err := decoder.Decode(new(yamlv3.Node)); !errors.Is(err, io.EOF) {
		return weight{}, errors.New(`more follows the end of the document; check the indentation, and part documents by a line of "---"`)
	}
	in := inspection{room: room, uniqueKeys: uniqueKeys}
	err = in.visit(&root, 0, false)
	return in.aliased, err
}

type inspection struct {
	uniqueKeys bool
	// aliased is what the aliases have added so far, and room is what they may add.
	aliased, room weight
}

// visit follows aliases as the decoder will. It ends soon, since each node that it reaches by one uses up room.
func (in *inspection) visit(node *yamlv3.Node, depth int, byAlias bool) error {
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
		byAlias = true
	}
	if depth > maxNesting+1 {
		return errTooDeep
	}
	if byAlias {
		in.aliased.add(weigh(node))
		switch {
		case in.aliased.bytes > in.room.bytes:
			return fmt.Errorf("with its aliases written out, it is %w", errTooLarge)
		case in.aliased.parts > in.room.parts:
			return errors.New("with its aliases written out, it is past the limit on keys, items and collections")
		}
	} else if in.uniqueKeys && node.Kind == yamlv3.MappingNode {
		if err := repeatedKey(node); err != nil {
			return err
		}
	}
	for _, child := range node.Content {
		if err := in.visit(child, depth+1, byAlias); err != nil {
			return err
		}
	}
	return nil
}

// weigh returns the weight of the node, without its children.
func weigh(node *yamlv3.Node) weight {
	if node.Kind != yamlv3.ScalarNode {
		return weight{parts: collectionParts}
	}
	quoted, _ := json.Marshal(node.Value) // It cannot fail for a string.
	return weight{bytes: len(quoted), parts: 1}
}

// repeatedKey returns an error if the mapping has a key twice. Keys that are merged in do not count.
func repeatedKey(mapping *yamlv3.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		name := key.Value
		if key.Kind == yamlv3.AliasNode {
			name = key.Alias.Value
		}
		if first, repeated := lines[name]; repeated {
			return fmt.Errorf("line %d: key %q already set on line %d", key.Line, name, first)
		}
		lines[name] = key.Line
	}
	return nil
}
