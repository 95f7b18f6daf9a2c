package resourcequota

import (
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestRecounts(t *testing.T) {
	at := func(second int) time.Time { return time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC) }
	tests := []struct {
		name      string
		charges   []int
		releases  []int
		now, want int
	}{
		{"no charge", nil, nil, 0, 0},
		{"a recent charge", []int{0, 2}, nil, 3, 4},
		{"a settled charge", []int{0}, nil, 5, 0},
		{"a release does not wait", []int{0}, []int{9, 1}, 1, 0},
		{"a release still to come does", []int{0}, []int{9}, 1, 4},
		{"endless charges wait only so long", []int{0, 4, 8}, nil, 9, 1},
	}
	for _, tt := range tests {
		c := recounts{longest: 10 * time.Second}
		for _, second := range tt.charges {
			c.charged(loop.Key{}, at(second))
		}
		for _, second := range tt.releases {
			c.released(loop.Key{}, at(second))
		}
		if got := c.take(loop.Key{}, at(tt.now)); got != time.Duration(tt.want)*time.Second {
			t.Errorf("%s: wait %v, want %ds", tt.name, got, tt.want)
		}
	}
}
