package why

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTakesColor(t *testing.T) {
	for _, tt := range []struct {
		name, path, noColor, term string
		want                      bool
	}{
		{"a device", os.DevNull, "", "xterm", true},
		{"NO_COLOR", os.DevNull, "1", "xterm", false},
		{"a dumb terminal", os.DevNull, "", "dumb", false},
		{"a file", filepath.Join(t.TempDir(), "out"), "", "xterm", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Setenv("NO_COLOR", tt.noColor)
			t.Setenv("TERM", tt.term)
			out, err := os.Create(tt.path)
			if err != nil {
				t.Fatal(err)
			}
			defer out.Close()
			if got := takesColor(out); got != tt.want {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}
