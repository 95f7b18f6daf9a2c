package kcm

import (
	"cmp"
	"fmt"
	"time"
)

// within refuses a value of the flag that is outside the bounds. It is for values that upstream refuses too.
func within[T cmp.Ordered](o *options, flag string, value *T, least, most T) {
	o.checks = append(o.checks, func() error {
		if *value >= least && *value <= most {
			return nil
		}
		return fmt.Errorf("--%s must be between %v and %v, not %v", flag, least, most, *value)
	})
}

// raisedTo replaces a value of the flag that is below the bound, or is no number, by the bound.
func raisedTo[T cmp.Ordered](o *options, flag string, value *T, least T) {
	o.checks = append(o.checks, func() error {
		if cmp.Less(*value, least) {
			replace(o, flag, value, least)
		}
		return nil
	})
}

// positive replaces a period of zero or less by the default. With such a period upstream would spin, or fail every Node.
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
