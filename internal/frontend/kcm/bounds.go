package kcm

import (
	"cmp"
	"fmt"
	"time"
)

// within has the flag's value refused unless it lies between the bounds. It is for what upstream refuses too.
func within[T cmp.Ordered](o *options, flag string, value *T, least, most T) {
	o.checks = append(o.checks, func() error {
		if *value >= least && *value <= most {
			return nil
		}
		return fmt.Errorf("--%s must be between %v and %v, not %v", flag, least, most, *value)
	})
}

// raisedTo has the bound used in place of a value that is less, or that is no number.
func raisedTo[T cmp.Ordered](o *options, flag string, value *T, least T) {
	o.checks = append(o.checks, func() error {
		if cmp.Less(*value, least) {
			replace(o, flag, value, least)
		}
		return nil
	})
}

// positive has the default used in place of a period of zero or less, with which upstream would spin, or fail every Node.
func positive(o *options, flag string, value *time.Duration) {
	byDefault := *value
	o.checks = append(o.checks, func() error {
		if *value <= 0 {
			replace(o, flag, value, byDefault)
		}
		return nil
	})
}

// replace gives a flag another value, and says so. It is for what upstream lets through and flyball cannot use.
func replace[T any](o *options, flag string, value *T, used T) {
	o.warn("this flag's value is replaced", "flag", "--"+flag, "given", fmt.Sprint(*value), "used", fmt.Sprint(used))
	*value = used
}
