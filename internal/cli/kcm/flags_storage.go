package kcm

import (
	"time"

	"github.com/spf13/pflag"
)

func (o *options) addStorageFlags(fs *pflag.FlagSet) {
	o.await(fs, "persistentvolume-attach-detach-controller", func(fs *pflag.FlagSet) {
		fs.Duration("attach-detach-reconcile-sync-period", time.Minute, "How often attached volumes are verified.")
		fs.Bool("disable-attach-detach-reconcile-sync", false, "Do not verify attached volumes.")
		fs.Bool("disable-force-detach-on-timeout", false, "Never detach a volume by force from an unhealthy Node that fails to unmount it.")
		fs.String("flex-volume-plugin-dir", "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/", "Directory of FlexVolume drivers.")
	})
	o.await(fs, "persistentvolume-binder-controller", func(fs *pflag.FlagSet) {
		fs.Duration("pvclaimbinder-sync-period", 15*time.Second, "How often all volumes and claims are synced.")
		fs.Bool("enable-dynamic-provisioning", true, "Provision volumes for claims that match none.")
		fs.Bool("enable-hostpath-provisioner", false, "Provision hostPath volumes, for tests on one Node.")
		fs.String("pv-recycler-pod-template-filepath-nfs", "", "File with the pod that wipes an NFS volume.")
		fs.Int32("pv-recycler-minimum-timeout-nfs", 300, "Least seconds that such a pod is given.")
		fs.Int32("pv-recycler-increment-timeout-nfs", 30, "Seconds that it is given for each GiB.")
		fs.String("pv-recycler-pod-template-filepath-hostpath", "", "File with the pod that wipes a hostPath volume.")
		fs.Int32("pv-recycler-minimum-timeout-hostpath", 60, "Least seconds that such a pod is given.")
		fs.Int32("pv-recycler-timeout-increment-hostpath", 30, "Seconds that it is given for each GiB.")
	})
}
