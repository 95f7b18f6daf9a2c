//go:build extended

package bench

import (
	"os"

	"github.com/flyball-io/flyball/internal/engine/cache"
)

// The check that the testbed turns on would be measured too.
func init() { _ = os.Unsetenv(cache.CheckVariable) }
