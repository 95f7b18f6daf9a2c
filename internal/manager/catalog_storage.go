package manager

import (
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/storage/attachdetach"
	"github.com/flyball-io/flyball/internal/core/storage/binder"
	"github.com/flyball-io/flyball/internal/core/storage/devicetaint"
	"github.com/flyball-io/flyball/internal/core/storage/ephemeral"
	"github.com/flyball-io/flyball/internal/core/storage/expander"
	"github.com/flyball-io/flyball/internal/core/storage/protection"
	"github.com/flyball-io/flyball/internal/core/storage/resourceclaim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func storageControllers(c *config.Config) []loop.Controller {
	return []loop.Controller{
		binder.Controller(binder.Options{StaticOnly: c.Storage.DisableDynamicProvisioning}),
		attachdetach.Controller(attachdetach.Options{NeverForce: c.Storage.DisableForceDetachOnTimeout}),
		expander.Controller, ephemeral.Controller, protection.Claims, protection.Volumes,
		withGate(protection.Classes, "VolumeAttributesClass"),
		withGate(protection.PodGroups, "GenericWorkload"),
		withGate(resourceclaim.Controller, "DynamicResourceAllocation"),
		withGate(devicetaint.Controller, "DRADeviceTaints"),
	}
}
