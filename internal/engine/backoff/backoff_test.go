package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDoubling(t *testing.T) {
	usual := Doubling{First: 10 * time.Second, Last: 10 * time.Minute}
	for _, tt := range []struct {
		name     string
		doubling Doubling
		failures int
		want     time.Duration
	}{
		{"no failure", usual, 0, 0},
		{"the first", usual, 1, 10 * time.Second},
		{"the second", usual, 2, 20 * time.Second},
		{"the last below the limit", usual, 6, 320 * time.Second},
		{"the limit", usual, 7, 10 * time.Minute},
		{"no overflow", usual, math.MaxInt, 10 * time.Minute},
		{"a limit below the first pause", Doubling{First: time.Second, Last: time.Millisecond}, 1, time.Millisecond},
	} {
		if got := tt.doubling.After(tt.failures); got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}
