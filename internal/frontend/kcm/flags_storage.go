package kcm

import (
	"time"

	"github.com/spf13/pflag"
)

func (o *options) addStorageFlags(fs *pflag.FlagSet) {
	s := &o.settings.Storage
	fs.BoolVar(&s.DisableForceDetachOnTimeout, "disable-force-detach-on-timeout", false, "Never detach a volume by force from an unhealthy Node that fails to unmount it.")
	provision := fs.Bool("enable-dynamic-provisioning", true, "Provision volumes for claims that match none.")
	o.checks = append(o.checks, func() error {
		s.DisableDynamicProvisioning = !*provision
		return nil
	})
}

func addInertStorageFlags(fs *pflag.FlagSet) {
	const (
		noPolling  = "Volumes, claims and attachments are watched, not polled."
		noRecycler = "flyball has no recycler: a volume with the policy Recycle stays Released, with a warning."
	)
	fs.Duration("attach-detach-reconcile-sync-period", time.Minute, noPolling)
	fs.Bool("disable-attach-detach-reconcile-sync", false, noPolling)
	fs.Duration("pvclaimbinder-sync-period", 15*time.Second, noPolling)
	fs.String("flex-volume-plugin-dir", "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/", "flyball runs no FlexVolume driver.")
	fs.Bool("enable-hostpath-provisioner", false, "flyball makes no volume itself; use an external provisioner.")
	fs.String("pv-recycler-pod-template-filepath-nfs", "", noRecycler)
	fs.Int32("pv-recycler-minimum-timeout-nfs", 300, noRecycler)
	fs.Int32("pv-recycler-increment-timeout-nfs", 30, noRecycler)
	fs.String("pv-recycler-pod-template-filepath-hostpath", "", noRecycler)
	fs.Int32("pv-recycler-minimum-timeout-hostpath", 60, noRecycler)
	fs.Int32("pv-recycler-timeout-increment-hostpath", 30, noRecycler)
}
