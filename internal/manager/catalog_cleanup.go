package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// CleanupSettings tune the cleanup controllers.
type CleanupSettings struct{}

func (c *Config) cleanupControllers() []loop.Controller { return nil }
