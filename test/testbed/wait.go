package testbed

import (
	"fmt"
	"testing"
	"time"
)

// Patience is how long Eventually waits. It is long because machines are busy, not because anything should take that long.
const Patience = 90 * time.Second

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually for what takes longer than Patience, or must take less.
func Within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	if err := Poll(limit, check); err != nil {
		t.Fatalf("still, after %v: %v", limit, err)
	}
}

// Poll calls check until it returns nil or the limit has passed, and returns its last result.
func Poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 300*time.Millisecond) {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Consistently fails the test if check returns an error at any time over the period.
func Consistently(t testing.TB, period time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); ; time.Sleep(100 * time.Millisecond) {
		Must(t, check())
		if time.Now().After(end) {
			return
		}
	}
}

// Equal returns an error that names what differs, for use in a check.
func Equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return nil
}
