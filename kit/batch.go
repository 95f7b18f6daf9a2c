package kit

import (
	"cmp"
	"sync"
)

// SlowStart calls do for 0 to n-1, side by side in batches of 1, 2, 4 and so on, and stops after the
// first batch with an error. A quota that refuses every pod thus costs one request, not n. It returns
// how many calls succeeded, and the first error.
func SlowStart(n int, do func(i int) error) (succeeded int, err error) {
	for size := 1; succeeded < n && err == nil; size *= 2 {
		first := succeeded
		var batch int
		batch, err = Each(min(size, n-first), func(i int) error { return do(first + i) })
		succeeded += batch
	}
	return succeeded, err
}

// Each calls do for 0 to n-1, all side by side. It returns how many calls succeeded, and the first
// error. A panic in a call is raised again in the caller.
func Each(n int, do func(i int) error) (succeeded int, err error) {
	errs := make([]error, n)
	panics := make([]any, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			defer func() { panics[i] = recover() }()
			errs[i] = do(i)
		})
	}
	calls.Wait()
	for i := range n {
		if panics[i] != nil {
			panic(panics[i])
		}
		if errs[i] == nil {
			succeeded++
		}
	}
	return succeeded, cmp.Or(errs...)
}
