package manager

import "github.com/flyball-io/flyball/internal/engine/loop"

// BatchSettings tune the batch controllers.
type BatchSettings struct{}

func (c *Config) batchControllers() []loop.Controller { return nil }
