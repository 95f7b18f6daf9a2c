package document

import (
	"bytes"
	"fmt"
)

// Limit is the size of the largest input in bytes, with its aliases written out.
const Limit = 32 << 20

const (
	// Decoders take time and memory by the number of keys, items and collections, which are a text's parts.
	// One takes about 100 bytes for as long as it is kept, and 250 while its YAML document is decoded.
	maxFileParts = 3_000_000
	maxYAMLParts = 1_500_000
	// maxConfigParts is lower, since the strict decoder also keeps a message for each repeated key.
	maxConfigParts = 400_000
	// collectionParts is what a map or a list counts as.
	collectionParts = 3
	// documentParts is what it takes to start on a document.
	documentParts = 20
	maxNesting    = 256
)

var (
	errTooLarge    = fmt.Errorf("larger than the limit of %d MiB", Limit>>20)
	errTooDeep     = fmt.Errorf("nested deeper than the limit of %d", maxNesting)
	errFileParts   = fmt.Errorf("more keys, items and collections than the limit of %d for a file; split it", maxFileParts)
	errConfigParts = fmt.Errorf("more keys, items and collections than the limit of %d for configuration", maxConfigParts)
	errYAMLParts   = fmt.Errorf("more keys, items and collections than the limit of %d for a YAML document; split it", maxYAMLParts)
)

// weight is how much there is to decode.
type weight struct{ bytes, parts int }

func (w *weight) add(more weight) {
	w.bytes += more.bytes
	w.parts += more.parts
}

// spend counts parts against the file's limit. It comes before decoding, which cannot be stopped.
func (r *reader) spend(parts int) error {
	r.used.parts += parts
	if r.uniqueKeys && r.used.parts > maxConfigParts {
		return errConfigParts
	}
	if r.used.parts > maxFileParts {
		return errFileParts
	}
	return nil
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
