package testbed

import (
	"os"
	"testing"
)

// Generated fails the test unless the file has the wanted text or, with update, gives it that text.
func Generated(t testing.TB, path, want string, update bool) {
	t.Helper()
	if update {
		Must(t, os.WriteFile(path, []byte(want), 0o644))
	}
	got, err := os.ReadFile(path)
	Must(t, err)
	if string(got) != want {
		t.Errorf("%s is out of date: run `make generate`", path)
	}
}
