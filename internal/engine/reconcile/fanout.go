package reconcile

import (
	"sync/atomic"

	"github.com/flyball-io/flyball/kit"
)

// FanOut calls do for every item, at most atOnce side by side, and returns the failures in the order of the items.
// One failure stops no other call. A panic in a call is raised again in the caller, and so ends only that sync.
//
// A sync starts goroutines only through FanOut or, with no limit, kit.Each. Work that outlasts a sync uses Env.Go.
func FanOut[T any](atOnce int, items []T, do func(T) error) []error {
	results := make([]error, len(items))
	var taken atomic.Int64
	_, _ = kit.Each(min(atOnce, len(items)), func(int) error {
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(items) {
				return nil
			}
			results[i] = do(items[i])
		}
	})
	return kit.Filter(results, func(err error) bool { return err != nil })
}
