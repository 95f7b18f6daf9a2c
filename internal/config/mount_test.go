package config

import (
	"strings"
	"testing"
)

func TestBadMounts(t *testing.T) {
	for want, mounts := range map[string][]Mount{
		"needs either":               {{Path: "/keys"}},
		"mounts[0] needs either":     {{Secret: "a", ConfigMap: "b", Path: "/keys"}},
		`no object can be named "A"`: {{Secret: "A", Path: "/keys"}},
		"must be absolute":           {{Secret: "a"}},
		"/etc/flyball is in use":     {{Secret: "a", Path: "/etc/flyball/"}},
		"mounts[1]: the path /keys":  {{Secret: "a", Path: "/keys"}, {ConfigMap: "b", Path: "/keys/."}},
	} {
		if err := ValidateMounts(mounts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", mounts, err, want)
		}
	}
}
