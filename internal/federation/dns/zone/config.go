package zone

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/gcfg.v1"
)

const configLimit = 1 << 20

// Keys says what to do about a key that a provider does not know.
type Keys bool

// A file that other programs read too has keys of theirs.
const (
	KnownKeysOnly Keys = false
	AnyKeys       Keys = true
)

// ReadConfig returns the [Global] section of an INI file. With no path it is empty.
func ReadConfig[Section any](path string, keys Keys) (Section, error) {
	var config struct{ Global Section }
	if path == "" {
		return config.Global, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return config.Global, err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, configLimit+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return config.Global, err
	}
	if len(text) > configLimit {
		return config.Global, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	err = gcfg.ReadInto(&config, bytes.NewReader(text))
	if keys == AnyKeys {
		err = gcfg.FatalOnly(err)
	}
	if err != nil {
		return config.Global, fmt.Errorf("%s: %w", path, err)
	}
	return config.Global, nil
}
