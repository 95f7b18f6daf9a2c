// Package coverage tells whether discovery names every kind that could hold objects.
package coverage

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/discovery"
)

// Gaps describes, in order, each group version that could not be described and may serve a wanted kind.
// A version that was described earlier is judged by what it served then. A version that never was is a gap, unless
// a resource of its group is excluded.
func Gaps(s *discovery.Snapshot, exclude discovery.Exclusions, wants func(discovery.API) bool) []string {
	var gaps []string
	for gv, cause := range s.Failed {
		known, wanted := false, false
		for _, api := range s.APIs {
			if api.GroupVersion() == gv {
				known = true
				wanted = wanted || (wants(api) && !exclude.Has(api.Resource))
			}
		}
		excluded := slices.ContainsFunc(exclude, func(gr schema.GroupResource) bool { return gr.Group == gv.Group })
		if wanted || (!known && !excluded) {
			gaps = append(gaps, fmt.Sprintf("cannot discover %s: %s", gv, cause))
		}
	}
	slices.Sort(gaps)
	return gaps
}
