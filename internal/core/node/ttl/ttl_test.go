package ttl

import "testing"

func TestSettle(t *testing.T) {
	at := 0
	for _, tt := range []struct {
		count int
		want  string
	}{
		{0, "0"}, {100, "0"}, {101, "15"}, {90, "15"}, {89, "0"}, {501, "30"}, {450, "30"}, {449, "15"},
		{1001, "60"}, {2001, "300"}, {50000, "300"}, {1800, "300"}, {1799, "60"}, {0, "0"},
	} {
		if at = settle(at, tt.count); steps[at].seconds != tt.want {
			t.Errorf("at %d Nodes: got %s, want %s", tt.count, steps[at].seconds, tt.want)
		}
	}
}
