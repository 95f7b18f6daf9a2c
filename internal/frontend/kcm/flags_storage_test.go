package kcm

import (
	"testing"

	"github.com/flyball-io/flyball/internal/config"
)

func TestStorageFlags(t *testing.T) {
	o := newOptions()
	if err := o.all.Parse([]string{"--enable-dynamic-provisioning=false", "--disable-force-detach-on-timeout", "--pv-recycler-minimum-timeout-nfs=1"}); err != nil {
		t.Fatal(err)
	}
	if _, err := o.translate(); err != nil {
		t.Fatal(err)
	}
	if want := (config.StorageSettings{DisableDynamicProvisioning: true, DisableForceDetachOnTimeout: true}); o.settings.Storage != want {
		t.Errorf("got %+v, want %+v", o.settings.Storage, want)
	}
	if warned := o.warnings; len(warned) != 1 || warned[0].Details[1] != "--pv-recycler-minimum-timeout-nfs" {
		t.Errorf("warnings go to %v, want only the recycler's flag", warned)
	}
}
