package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// FederationSettings tune the federation controllers.
type FederationSettings struct{}

func (c *Config) federationControllers() []loop.Controller { return nil }
