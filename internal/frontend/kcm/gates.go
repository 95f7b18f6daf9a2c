package kcm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	logsapi "k8s.io/component-base/logs/api/v1"
)

func init() { utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate)) }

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
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		gate, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pair, "kube:"), ":"), "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		if gate = strings.TrimSpace(gate); err != nil || gate == "" || strings.Contains(gate, ":") {
			return fmt.Errorf("%q must be Name=true or Name=false, with no component but kube", pair)
		}
		g[gate] = on
	}
	return nil
}

// apply sets the gates of the serving and logging libraries, and returns those that nothing reads.
func (g gates) apply(libraries featuregate.MutableFeatureGate) (idle []string, _ error) {
	known, theirs := libraries.GetAll(), map[string]bool{}
	for _, gate := range slices.Sorted(maps.Keys(g)) {
		spec, ok := known[featuregate.Feature(gate)]
		switch {
		case ok && (!spec.LockToDefault || spec.Default == g[gate]):
			theirs[gate] = g[gate]
		case !slices.ContainsFunc(inventory, func(u upstream) bool { return u.gate == gate }):
			idle = append(idle, gate)
		}
	}
	if err := libraries.SetFromMap(theirs); err != nil {
		return nil, fmt.Errorf("--feature-gates: %w", err)
	}
	return idle, nil
}
