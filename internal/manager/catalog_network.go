package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// NetworkSettings tune the network controllers.
type NetworkSettings struct{}

func (c *Config) networkControllers() []loop.Controller { return nil }
