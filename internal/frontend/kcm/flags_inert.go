package kcm

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/manager/https"
)

const followsServer = "The controllers follow the kinds and fields that the API server serves."

// addInertFlags adds the flags that tune a mechanism that flyball lacks. Each one's usage is the reason.
func (o *options) addInertFlags(fs *pflag.FlagSet) {
	const (
		noCloud    = "kube-controller-manager has run no cloud controller since 1.31."
		unread     = "Deprecated, and read by no release from 1.34 on."
		noResync   = "Nothing is synced on a timer: a watch that breaks is listed again, and failures are retried."
		noPolling  = "Volumes, claims and attachments are watched, not polled."
		noRecycler = "flyball has no recycler: a volume with the policy Recycle stays Released, with a warning."
	)
	fs.Duration("min-resync-period", 12*time.Hour, noResync)
	fs.Duration("namespace-sync-period", 5*time.Minute, noResync)
	fs.Duration("controller-start-interval", 0, "Controllers are not started in turn. Each starts when its caches are full, and requests in flight are capped.")
	fs.StringSlice("emulated-version", nil, followsServer)
	fs.StringSlice("min-compatibility-version", nil, followsServer)
	fs.String(https.HiddenMetricsFlag, "", "No metric is hidden.")
	fs.Int32("concurrent-service-syncs", 1, noCloud)
	fs.String("cloud-config", "", noCloud)
	fs.String("external-cloud-volume-plugin", "", noCloud)
	fs.Bool("configure-cloud-routes", true, noCloud)
	fs.Duration("route-reconciliation-period", 10*time.Second, noCloud)
	fs.Bool("allow-untagged-cloud", false, unread)
	fs.Duration("node-sync-period", 0, unread)
	fs.Bool("unsupported-kube-api-over-localhost", false, "OpenShift's. flyball uses the one address that --kubeconfig or --master gives.")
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
	fs.VisitAll(func(f *pflag.Flag) {
		o.inert[f.Name] = f.Usage
		f.Usage = "No effect. " + f.Usage
	})
}

func (o *options) warnOfInertFlags() {
	o.all.VisitAll(func(f *pflag.Flag) {
		if reason := o.inert[f.Name]; f.Changed && reason != "" {
			o.warn("this flag has no effect", "flag", "--"+f.Name, "reason", reason)
		}
	})
}
