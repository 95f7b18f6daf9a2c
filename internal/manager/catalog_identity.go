package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// IdentitySettings tune the identity controllers.
type IdentitySettings struct{}

func (c *Config) identityControllers() []loop.Controller { return nil }
