package manager

import (
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/workload/configroll"
	"github.com/flyball-io/flyball/internal/core/workload/volumegrowth"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/manager/rolefollower"
)

// Catalog returns every controller, sorted by name and set up as the config says.
func Catalog(c *config.Config) []loop.Controller {
	catalog := slices.Concat(coreControllers(c), identityControllers(c), cloudControllers(c), compositionControllers(c), federationControllers(c))
	catalog = append(catalog, configroll.Controller, volumegrowth.Controller)
	leaveToMembers(c, catalog)
	catalog = append(catalog, roleFollower(c, catalog))
	for i := range catalog {
		catalog[i].GivenGates = c.FeatureGates
	}
	slices.SortFunc(catalog, func(a, b loop.Controller) int { return strings.Compare(a.Name, b.Name) })
	return catalog
}

// roleFollower returns the follower of every slice's role. others is the rest of the catalog.
func roleFollower(c *config.Config, others []loop.Controller) loop.Controller {
	// The slices may name the follower itself. A follower without targets can stand in for it here, since neither has discovered kinds.
	catalog := append(slices.Clip(others), rolefollower.Controller())
	var targets []rbac.Needs
	for _, s := range c.Slices {
		controllers, selectErr := Select(catalog, s.Controllers)
		exclude, excludeErr := discovery.ParseExclusions(s.Exclude)
		// What is wrong with a slice is reported where it is resolved.
		if selectErr == nil && excludeErr == nil {
			targets = append(targets, loop.Slice{Name: s.Name, Controllers: controllers, Exclude: exclude}.Needs())
		}
	}
	return rolefollower.Controller(targets...)
}

// withRemedy says how to run a controller that its family does not choose by itself.
func withRemedy(controller loop.Controller, remedy string) loop.Controller {
	controller.Remedy = remedy
	return controller
}

// withGate names the feature gate by which kube-controller-manager switches a controller off.
func withGate(controller loop.Controller, gate string) loop.Controller {
	controller.FeatureGate = gate
	return controller
}

// byName is the remedy for a controller that no setting switches on.
const byName = "name it in a slice's controllers"

// OnlyByName reports whether a controller is opt-in whatever the settings are. Other opt-in controllers lack a setting.
func OnlyByName(c loop.Controller) bool { return c.Remedy == byName }

var families = []string{string(loop.Core), string(loop.Composition), string(loop.Federation)}

// Select returns the controllers that the terms choose, in the catalog's order. A term is a name, an
// alias, a family or "*", or one of these after "-". Naming a controller outranks its family, and its
// family outranks "*". Opt-in controllers are chosen only by name.
func Select(catalog []loop.Controller, terms []string) ([]loop.Controller, error) {
	verdicts := map[string]bool{}
	for _, term := range terms {
		name, minus := strings.CutPrefix(strings.TrimSpace(term), "-")
		if name != "*" && !slices.Contains(families, name) {
			c, err := Find(catalog, name, families...)
			if err != nil {
				return nil, err
			}
			name = c.Name
		}
		// Leaving out outranks choosing, in either order.
		if on, seen := verdicts[name]; !seen || on {
			verdicts[name] = !minus
		}
	}
	var chosen []loop.Controller
	for _, c := range catalog {
		scopes := []string{c.Name, string(c.Family), "*"}
		if c.OptIn {
			scopes = scopes[:1]
		}
		for _, scope := range scopes {
			if on, mentioned := verdicts[scope]; mentioned {
				if on {
					chosen = append(chosen, c)
				}
				break
			}
		}
	}
	return chosen, nil
}

// Find returns the controller with the name or alias. An error may also suggest one of otherNames.
func Find(catalog []loop.Controller, name string, otherNames ...string) (loop.Controller, error) {
	known := slices.Clone(otherNames)
	for _, c := range catalog {
		if c.Name == name || slices.Contains(c.Aliases, name) {
			return c, nil
		}
		known = append(append(known, c.Name), c.Aliases...)
	}
	return loop.Controller{}, suggest.Unknown("controller", name, known)
}
