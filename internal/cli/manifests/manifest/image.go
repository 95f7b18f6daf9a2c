package manifest

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/flyball-io/flyball/internal/engine/version"
)

// DefaultImage is tagged with this program's version. A tag cannot hold the + of a module's.
func DefaultImage() string { return "flyball:" + strings.ReplaceAll(version.String(), "+", "-") }

// CheckImage refuses a value of --image that names none.
func CheckImage(image string) error {
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
		return fmt.Errorf("--image must name a container image, not %q", image)
	}
	return nil
}
