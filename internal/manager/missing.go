package manager

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// missingDetails words for /readyz?verbose the incumbents' controllers that nobody runs. They do not fail
// the check: the process that could mend the lack is often another, and a rollout would wait for ever.
func missingDetails(byLease map[string][]loop.Missing) string {
	var b strings.Builder
	for _, lease := range slices.Sorted(maps.Keys(byLease)) {
		for _, m := range byLease[lease] {
			fmt.Fprintf(&b, "[!]%s missing for Lease %s: %s; %s\n", m.Controller, lease, m.Reason, m.Remedy)
		}
	}
	return b.String()
}
