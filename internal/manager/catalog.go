package manager

import (
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Catalog returns every controller, sorted by name and set up as the config says.
func Catalog(c *config.Config) []loop.Controller {
	catalog := slices.Concat(
		appsControllers(c),
		batchControllers(c),
		networkControllers(c),
		policyControllers(c),
		cleanupControllers(c),
		identityControllers(c),
		nodeControllers(c),
		storageControllers(c),
		openShiftControllers(c),
		cloudControllers(c),
		compositionControllers(c),
		federationControllers(c),
	)
	catalog = append(catalog, roleFollower(c, catalog))
	leaveToMembers(c, catalog)
	slices.SortFunc(catalog, func(a, b loop.Controller) int { return strings.Compare(a.Name, b.Name) })
	return catalog
}

// withRemedy says how to run a controller that its family does not choose by itself.
func withRemedy(controller loop.Controller, remedy string) loop.Controller {
	controller.Remedy = remedy
	return controller
}

var families = []string{string(loop.Core), string(loop.Composition), string(loop.Federation)}

// Select returns the controllers that the terms choose, in the catalog's order. A term is a name, an
// alias, a family or "*", or one of these after "-". Naming a controller outranks its family, and its
// family outranks "*". Opt-in controllers are chosen only by name.
func Select(catalog []loop.Controller, terms []string) ([]loop.Controller, error) {
	verdicts := map[string]bool{}
	for _, term := range terms {
		name, minus := strings.CutPrefix(strings.TrimSpace(term), "-")
		if name != "*" && !slices.Contains(families, name) {
			c, err := Find(catalog, name)
			if err != nil {
				return nil, err
			}
			name = c.Name
		}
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
		if i := slices.IndexFunc(scopes, func(scope string) bool { _, said := verdicts[scope]; return said }); i >= 0 && verdicts[scopes[i]] {
			chosen = append(chosen, c)
		}
	}
	return chosen, nil
}

// Find returns the controller with the name or alias.
func Find(catalog []loop.Controller, name string) (loop.Controller, error) {
	known := slices.Clone(families)
	for _, c := range catalog {
		if c.Name == name || slices.Contains(c.Aliases, name) {
			return c, nil
		}
		known = append(append(known, c.Name), c.Aliases...)
	}
	return loop.Controller{}, suggest.Unknown("controller", name, known)
}
