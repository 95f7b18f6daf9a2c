package manager

import (
	"github.com/flyball-io/flyball/internal/core/storage/attachdetach"
	"github.com/flyball-io/flyball/internal/core/storage/binder"
	"github.com/flyball-io/flyball/internal/core/storage/devicetaint"
	"github.com/flyball-io/flyball/internal/core/storage/ephemeral"
	"github.com/flyball-io/flyball/internal/core/storage/expander"
	"github.com/flyball-io/flyball/internal/core/storage/protection"
	"github.com/flyball-io/flyball/internal/core/storage/resourceclaim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// StorageSettings tune the controllers of volumes. Zero values mean upstream's defaults.
type StorageSettings struct {
	// DisableDynamicProvisioning asks no provisioner for a volume: the opposite of --enable-dynamic-provisioning, true.
	DisableDynamicProvisioning bool `json:"disableDynamicProvisioning,omitempty"`
	// DisableForceDetachOnTimeout leaves a mounted volume on a Node that is not ready until that is tainted as
	// out of service: --disable-force-detach-on-timeout, false.
	DisableForceDetachOnTimeout bool `json:"disableForceDetachOnTimeout,omitempty"`
}

func (c *Config) storageControllers() []loop.Controller {
	return []loop.Controller{
		binder.Controller(binder.Options{StaticOnly: c.Storage.DisableDynamicProvisioning}),
		attachdetach.Controller(attachdetach.Options{NeverForce: c.Storage.DisableForceDetachOnTimeout}),
		expander.Controller, ephemeral.Controller, protection.Claims, protection.Volumes, protection.Classes, protection.PodGroups,
		resourceclaim.Controller, devicetaint.Controller,
	}
}
