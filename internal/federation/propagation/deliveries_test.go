package propagation

import (
	"testing"
	"time"
)

func TestOverdue(t *testing.T) {
	at := func(seconds time.Duration) time.Time { return time.Unix(1e9, 0).Add(seconds * time.Second) }
	for _, tt := range []struct {
		name                 string
		sent, progress, want time.Time
	}{
		{name: "the member has never answered", want: at(10)},
		{name: "the queue has stood still since the request", progress: at(-5), want: at(10)},
		{name: "the queue moves", progress: at(4), want: at(14)},
		{name: "a long wait earns a long allowance", progress: at(40), want: at(80)},
		{name: "once sent, others' progress does not count", sent: at(20), progress: at(40), want: at(30)},
	} {
		if got := (attempt{queued: at(0), sent: tt.sent}).overdueAt(tt.progress); !got.Equal(tt.want) {
			t.Errorf("%s: overdue after %v, want %v", tt.name, got.Sub(at(0)), tt.want.Sub(at(0)))
		}
	}
}
