package propagation

import (
	"testing"
	"time"
)

func TestOverdue(t *testing.T) {
	at := func(seconds time.Duration) time.Time { return time.Unix(1e9, 0).Add(seconds * time.Second) }
	for _, tt := range []struct {
		name               string
		begun, moved, want time.Time
	}{
		{name: "the member has never answered", want: at(10)},
		{name: "the line has stood still since the order", moved: at(-5), want: at(10)},
		{name: "the line moves", moved: at(4), want: at(14)},
		{name: "a long wait earns a long allowance", moved: at(40), want: at(80)},
		{name: "once sent, others' progress does not count", begun: at(20), moved: at(40), want: at(30)},
	} {
		if got := (errand{given: at(0), begun: tt.begun}).overdue(tt.moved); !got.Equal(tt.want) {
			t.Errorf("%s: overdue after %v, want %v", tt.name, got.Sub(at(0)), tt.want.Sub(at(0)))
		}
	}
}
