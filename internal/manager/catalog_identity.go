package manager

import (
	"github.com/flyball-io/flyball/internal/core/identity/rootca"
	"github.com/flyball-io/flyball/internal/core/identity/serviceaccount"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// IdentitySettings tune the identity controllers.
type IdentitySettings struct {
	// RootCAFile holds the certificates by which pods verify the API server: --root-ca-file. By default
	// they are those of the process's kubeconfig.
	RootCAFile string `json:"rootCAFile,omitempty"`
}

func (c *Config) identityControllers() []loop.Controller {
	return []loop.Controller{serviceaccount.Controller, rootca.Controller(c.Identity.RootCAFile)}
}
