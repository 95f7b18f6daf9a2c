package kcm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/suggest"
)

const collector = "garbage-collector-controller"

// upstream is a controller that --controllers can name in some release from 1.34 to 1.37, or in OpenShift's build.
type upstream struct {
	name, alias string
	// optIn controllers are left out of "*".
	optIn bool
	// absence says why it never runs here, and what is lost by that.
	absence string
	// gate is the feature gate that can switch it off.
	gate string
	// needs is a flag without which it does nothing.
	needs string
}

const (
	ofTheCloud = "It has done nothing in kube-controller-manager since 1.31. Run a cloud-controller-manager, or `flyball run` with cloud.provider in its config file."
	noSELinux  = "It only advises: no Event or metric will warn of pods that share a volume with different SELinux labels."
	noPools    = "It only reports: ResourcePoolStatusRequests will be neither answered nor cleaned up."
)

var inventory = []upstream{
	{name: "bootstrap-signer-controller", alias: "bootstrapsigner", optIn: true},
	{name: "certificatesigningrequest-approving-controller", alias: "csrapproving"},
	{name: "certificatesigningrequest-cleaner-controller", alias: "csrcleaner"},
	{name: certificateSigner, alias: "csrsigning"},
	{name: "cloud-node-lifecycle-controller", alias: "cloud-node-lifecycle", absence: ofTheCloud},
	{name: "clusterrole-aggregation-controller", alias: "clusterrole-aggregation"},
	{name: "cronjob-controller", alias: "cronjob"},
	{name: "daemonset-controller", alias: "daemonset"},
	{name: "deployment-controller", alias: "deployment"},
	{name: "device-taint-eviction-controller", gate: "DRADeviceTaints"},
	{name: "disruption-controller", alias: "disruption"},
	{name: "endpoints-controller", alias: "endpoint"},
	{name: "endpointslice-controller", alias: "endpointslice"},
	{name: "endpointslice-mirroring-controller", alias: "endpointslicemirroring"},
	{name: "ephemeral-volume-controller", alias: "ephemeral-volume"},
	{name: collector, alias: "garbagecollector"},
	{name: "horizontal-pod-autoscaler-controller", alias: "horizontalpodautoscaling"},
	{name: "job-controller", alias: "job"},
	{name: "kube-apiserver-serving-clustertrustbundle-publisher-controller", gate: "ClusterTrustBundle"},
	{name: legacyTokenCleaner, alias: "legacy-service-account-token-cleaner"},
	{name: "namespace-controller", alias: "namespace"},
	{name: rangeAllocator, alias: "nodeipam", needs: "allocate-node-cidrs"},
	{name: "node-lifecycle-controller", alias: "nodelifecycle"},
	{name: "node-route-controller", alias: "route", absence: ofTheCloud},
	{name: "persistentvolume-attach-detach-controller", alias: "attachdetach"},
	{name: "persistentvolume-binder-controller", alias: "persistentvolume-binder"},
	{name: "persistentvolume-expander-controller", alias: "persistentvolume-expander"},
	{name: "persistentvolume-protection-controller", alias: "pv-protection"},
	{name: "persistentvolumeclaim-protection-controller", alias: "pvc-protection"},
	{name: "pod-garbage-collector-controller", alias: "podgc"},
	{name: "podcertificaterequest-cleaner-controller", gate: "PodCertificateRequest"},
	{name: "podgroup-protection-controller", gate: "GenericWorkload"},
	{name: "replicaset-controller", alias: "replicaset"},
	{name: "replicationcontroller-controller", alias: "replicationcontroller"},
	{name: "resourceclaim-controller", alias: "resource-claim-controller", gate: "DynamicResourceAllocation"},
	{name: "resourcepoolstatusrequest-controller", gate: "DRAResourcePoolStatus", absence: noPools},
	{name: "resourcequota-controller", alias: "resourcequota"},
	{name: "root-ca-certificate-publisher-controller", alias: "root-ca-cert-publisher"},
	{name: "selinux-warning-controller", optIn: true, absence: noSELinux},
	{name: "service-ca-certificate-publisher-controller", alias: "service-ca-cert-publisher", needs: openShiftFlag},
	{name: "service-cidr-controller"},
	{name: "service-lb-controller", alias: "service", absence: ofTheCloud},
	{name: "serviceaccount-controller", alias: "serviceaccount"},
	{name: "serviceaccount-token-controller", alias: "serviceaccount-token", needs: "service-account-private-key-file"},
	{name: "statefulset-controller", alias: "statefulset"},
	{name: "storage-version-migrator-controller", alias: "svm", gate: "StorageVersionMigrator"},
	{name: "storageversion-garbage-collector-controller", alias: "storage-version-gc", gate: "StorageVersionAPI"},
	{name: "taint-eviction-controller"},
	{name: "token-cleaner-controller", alias: "tokencleaner", optIn: true},
	{name: "ttl-after-finished-controller", alias: "ttl-after-finished"},
	{name: "ttl-controller", alias: "ttl"},
	{name: "validatingadmissionpolicy-status-controller"},
	{name: "volumeattributesclass-protection-controller", gate: "VolumeAttributesClass"},
}

func findUpstream(name string) (upstream, error) {
	var known []string
	for _, u := range inventory {
		if name == u.name || name == u.alias && name != "" {
			return u, nil
		}
		known = append(known, u.name, cmp.Or(u.alias, u.name))
	}
	return upstream{}, suggest.Unknown("controller", name, known)
}

// choose returns the controllers that the flags switch on.
func (o *options) choose(m migration) (running []string, _ error) {
	// Of two terms for one controller, the first counts.
	named := map[string]bool{}
	for _, term := range slices.Backward(o.controllers) {
		if term == "*" {
			continue
		}
		name, minus := strings.CutPrefix(term, "-")
		u, err := findUpstream(name)
		if err != nil {
			return nil, err
		}
		named[u.name] = !minus
	}
	for _, u := range inventory {
		on, said := named[u.name]
		if !said {
			on = slices.Contains(o.controllers, "*") && !u.optIn
		}
		askedFor := said || o.gates[u.gate]
		if on && askedFor && u.absence != "" {
			o.warn("this controller does not run", "controller", u.name, "reason", u.absence)
		}
		if listed, here := m.lists(u.name); on && o.permits(u) && (here || !listed) {
			running = append(running, u.name)
		}
	}
	return running, nil
}

// permits reports whether the flags other than --controllers let the controller run.
func (o *options) permits(u upstream) bool {
	gateOn, said := o.gates[u.gate]
	switch {
	case u.absence != "", o.hasNoWorkers(u.name), u.name == collector && !o.collect, said && !gateOn:
		return false
	case u.name == certificateSigner:
		return len(o.settings.Identity.Authorities()) > 0
	case u.needs != "":
		flag := o.all.Lookup(u.needs)
		return flag.Value.String() != flag.DefValue
	}
	return true
}
