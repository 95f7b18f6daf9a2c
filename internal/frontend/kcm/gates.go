package kcm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/component-base/featuregate"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// gates is --feature-gates. It takes any name, since each release has others and one list is often given to every component.
type gates map[string]bool

func (gates) Type() string { return "mapStringBool" }

func (g gates) String() string {
	var pairs []string
	for _, gate := range slices.Sorted(maps.Keys(g)) {
		pairs = append(pairs, fmt.Sprintf("%s=%t", gate, g[gate]))
	}
	return strings.Join(pairs, ",")
}

func (g gates) Set(list string) error {
	for pair := range strings.SplitSeq(list, ",") {
		pair = strings.TrimSpace(pair)
		if pair == "" {
			continue
		}
		gate, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pair, "kube:"), ":"), "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		gate = strings.TrimSpace(gate)
		if err != nil || gate == "" || strings.Contains(gate, ":") {
			return fmt.Errorf("%q must be Name=true or Name=false, with no component but kube", pair)
		}
		g[gate] = on
	}
	return nil
}

// split returns the gates of the serving and logging libraries, and the names of those that neither they nor a controller reads.
func (g gates) split(known map[featuregate.Feature]featuregate.FeatureSpec, controllers []loop.Controller) (libraries map[string]bool, idle []string) {
	libraries = map[string]bool{}
	for _, gate := range slices.Sorted(maps.Keys(g)) {
		spec, isKnown := known[featuregate.Feature(gate)]
		lockedAgainst := spec.LockToDefault && spec.Default != g[gate]
		switch {
		case isKnown && !lockedAgainst:
			libraries[gate] = g[gate]
		case !slices.ContainsFunc(controllers, func(c loop.Controller) bool { return c.FeatureGate == gate }):
			idle = append(idle, gate)
		}
	}
	return libraries, idle
}
