package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// CompositionSettings tune the composition controllers.
type CompositionSettings struct{}

func (c *Config) compositionControllers() []loop.Controller { return nil }
