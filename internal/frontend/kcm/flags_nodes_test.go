package kcm

import (
	"strings"
	"testing"
)

func TestBadNodeFlags(t *testing.T) {
	const allocate = "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16 "
	for line, want := range map[string]string{
		"--allocate-node-cidrs":                           "--cluster-cidr",
		allocate + "--node-cidr-mask-size=8":              "cannot be divided into /8",
		allocate + "--node-cidr-mask-size-ipv4=33":        "cannot be divided into /33",
		allocate + "--cidr-allocator-type=CloudAllocator": "must be RangeAllocator",
	} {
		if _, err := translated(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
