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
		allocate + "--service-cluster-ip-range=ten":       "--service-cluster-ip-range",
		allocate + "--cidr-allocator-type=CloudAllocator": "must be RangeAllocator",
		"--node-monitor-grace-period=0":                   "--node-monitor-grace-period must be at least",
		"--node-eviction-rate=NaN":                        "--node-eviction-rate must be at least",
	} {
		if _, err := translated(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
