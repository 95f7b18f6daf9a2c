package manager

import (
	"fmt"
	"slices"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// duties returns, by Lease, the controllers that each incumbent is assumed to run. Its command line cannot be seen, so
// these are all of its controllers, except the advisory ones and those that a slice lists in besideIncumbent.
func duties(c *config.Config, catalog []loop.Controller) map[string][]string {
	switchedOff := chosenByAny(c, catalog, func(s config.SliceConfig) []string { return s.BesideIncumbent })
	byLease := map[string][]string{}
	for _, controller := range catalog {
		incumbent, replaces := usualIncumbent(c, controller)
		if replaces && !controller.Advisory && !slices.Contains(switchedOff, controller.Name) {
			byLease[incumbent.String()] = append(byLease[incumbent.String()], controller.Name)
		}
	}
	return byLease
}

// unwanted returns the controllers that Unwanted names. A family includes its opt-in controllers, and excludes those that a slice runs.
func unwanted(c *config.Config, catalog []loop.Controller) ([]string, error) {
	named, err := Select(withoutOptIn(catalog), c.Unwanted)
	if err != nil {
		return nil, fmt.Errorf("unwanted: %w", err)
	}
	run := chosenByAny(c, catalog, func(s config.SliceConfig) []string { return s.Controllers })
	var names []string
	for _, controller := range named {
		byName := slices.ContainsFunc(c.Unwanted, func(term string) bool { return term == controller.Name || slices.Contains(controller.Aliases, term) })
		if byName || !slices.Contains(run, controller.Name) {
			names = append(names, controller.Name)
		}
	}
	return names, nil
}

// chosenByAny returns the names of the controllers that some slice's terms choose.
func chosenByAny(c *config.Config, catalog []loop.Controller, terms func(config.SliceConfig) []string) (names []string) {
	for _, s := range c.Slices {
		chosen, _ := Select(catalog, terms(s)) // What is wrong with a slice is reported where it is resolved.
		for _, controller := range chosen {
			names = append(names, controller.Name)
		}
	}
	return names
}

// remedies returns, by controller, how to have it run.
func remedies(catalog []loop.Controller) map[string]string {
	byName := map[string]string{}
	for _, controller := range catalog {
		if controller.Remedy != "" {
			byName[controller.Name] = controller.Remedy
		}
	}
	return byName
}
