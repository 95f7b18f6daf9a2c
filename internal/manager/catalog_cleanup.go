package manager

import (
	"slices"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/cleanup/garbagecollector"
	"github.com/flyball-io/flyball/internal/core/cleanup/namespace"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager/rolefollower"
)

func cleanupControllers(c *config.Config) []loop.Controller {
	return []loop.Controller{garbagecollector.Controller, namespace.Controller}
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
