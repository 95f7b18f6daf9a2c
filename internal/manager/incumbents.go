package manager

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// usualIncumbent returns the Lease of the program whose work the controller does, if there is one.
func usualIncumbent(c *config.Config, controller loop.Controller) (claim.Incumbent, bool) {
	switch {
	case IsCloud(controller):
		return c.Cloud.Incumbent(), true
	case controller.Family == loop.Core:
		return config.Incumbent{Namespace: metav1.NamespaceSystem, Name: config.CoreLease}.Lease(), true
	case controller.Family == loop.Composition:
		return c.Composition.Incumbent(), true
	}
	return claim.Incumbent{}, false
}

// incumbents returns the Lease that each of the chosen controllers waits for.
func incumbents(c *config.Config, s config.SliceConfig, catalog, chosen []loop.Controller) (map[string]claim.Incumbent, error) {
	leases := map[string]claim.Incumbent{}
	for _, controller := range chosen {
		if lease, replaces := usualIncumbent(c, controller); replaces {
			leases[controller.Name] = lease
		}
	}
	for i, named := range slices.Backward(s.Incumbents) {
		behind, err := Select(withoutOptIn(catalog), named.Controllers)
		if err != nil {
			return nil, fmt.Errorf("incumbents[%d]: %w", i, err)
		}
		if len(behind) == 0 {
			return nil, fmt.Errorf("incumbents[%d] chooses no controller", i)
		}
		for _, controller := range behind {
			if indexOf(chosen, controller.Name) >= 0 {
				leases[controller.Name] = named.Lease()
			}
		}
	}
	beside, err := Select(catalog, s.BesideIncumbent)
	if err != nil {
		return nil, err
	}
	for _, controller := range beside {
		delete(leases, controller.Name)
	}
	return leases, nil
}

// withoutOptIn returns a catalog in which a family, or "*", includes its opt-in controllers.
func withoutOptIn(catalog []loop.Controller) []loop.Controller {
	all := slices.Clone(catalog)
	for i := range all {
		all[i].OptIn = false
	}
	return all
}
