package manager

import (
	"fmt"
	"slices"

	"github.com/flyball-io/flyball/internal/core/apis/policystatus"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// advisory controllers only warn, so a cluster is whole without them.
var advisory = []string{policystatus.Controller.Name}

// remedies say how to run the controllers that their family does not choose by itself.
var remedies = map[string]string{
	"bootstrap-signer-controller":                                    "name it in a slice's controllers",
	"token-cleaner-controller":                                       "name it in a slice's controllers",
	"certificatesigningrequest-signing-controller":                   "run it with identity.signingCA in the config file",
	"serviceaccount-token-controller":                                "run it with identity.serviceAccountKeyFile in the config file",
	"legacy-serviceaccount-token-cleaner-controller":                 "run it with identity.serviceAccountKeyFile in the config file",
	"kube-apiserver-serving-clustertrustbundle-publisher-controller": "run it with identity.rootCAFile in the config file",
	"node-ipam-controller":                                           "run it with nodes.allocateCIDRs and nodes.clusterCIDR in the config file",
	"node-route-controller":                                          "run it with nodes.clusterCIDR in the config file",
}

// duties returns, by Lease, what each incumbent is taken to run. Its command line cannot be seen, so that is
// every controller of its that matters, but for those that a slice says are switched off in it.
func (c *Config) duties(catalog []loop.Controller) map[string][]string {
	switchedOff := c.chosenByAny(catalog, func(s SliceConfig) []string { return s.BesideIncumbent })
	duties := map[string][]string{}
	for _, controller := range catalog {
		incumbent, replaces := c.incumbent(controller)
		if replaces && !slices.Contains(advisory, controller.Name) && !slices.Contains(switchedOff, controller.Name) {
			duties[incumbent.String()] = append(duties[incumbent.String()], controller.Name)
		}
	}
	return duties
}

// unwanted returns the controllers that Unwanted names. A family takes in its opt-in controllers, and leaves out those that a slice runs.
func (c *Config) unwanted(catalog []loop.Controller) ([]string, error) {
	all := slices.Clone(catalog)
	for i := range all {
		all[i].OptIn = false
	}
	named, err := Select(all, c.Unwanted)
	if err != nil {
		return nil, fmt.Errorf("unwanted: %w", err)
	}
	run := c.chosenByAny(catalog, func(s SliceConfig) []string { return s.Controllers })
	var unwanted []string
	for _, controller := range named {
		byName := slices.ContainsFunc(c.Unwanted, func(term string) bool { return term == controller.Name || slices.Contains(controller.Aliases, term) })
		if byName || !slices.Contains(run, controller.Name) {
			unwanted = append(unwanted, controller.Name)
		}
	}
	return unwanted, nil
}

// chosenByAny returns the names of the controllers that some slice's terms choose.
func (c *Config) chosenByAny(catalog []loop.Controller, terms func(SliceConfig) []string) (names []string) {
	for _, s := range c.Slices {
		chosen, _ := Select(catalog, terms(s)) // What is wrong with a slice is reported where it is resolved.
		for _, controller := range chosen {
			names = append(names, controller.Name)
		}
	}
	return names
}
