package kcm

import (
	"fmt"
	"strings"

	"k8s.io/component-base/config/v1alpha1"
	"k8s.io/component-base/configz"
	cmconfig "k8s.io/controller-manager/config/v1alpha1"
	kcmconfig "k8s.io/kube-controller-manager/config/v1alpha1"

	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
)

type configuration = kcmconfig.KubeControllerManagerConfiguration

// publishConfig fills /configz, until withdraw is called.
func (o *options) publishConfig(opts loop.Options) (withdraw func(), _ error) {
	page, err := configz.New(kcmconfig.GroupName)
	if err == nil {
		err = page.Set(o.inForce(opts))
	}
	if err != nil {
		return nil, fmt.Errorf("fill /configz: %w", err)
	}
	return func() { configz.Delete(kcmconfig.GroupName) }, nil
}

// inForce describes the process in upstream's type. What has no effect here is left at zero.
func (o *options) inForce(opts loop.Options) *configuration {
	c := &configuration{}
	c.SetGroupVersionKind(kcmconfig.SchemeGroupVersion.WithKind("KubeControllerManagerConfiguration"))
	o.describeProcess(c, opts)
	o.describeIdentity(c)
	o.describeNodes(c)
	o.describeOthers(c)
	describeWorkers(c, opts.Controllers)
	return c
}

func (o *options) describeProcess(c *configuration, opts loop.Options) {
	g := &c.Generic
	e := o.election
	g.Address, g.Port = o.https.Secure.BindAddress.String(), int32(o.https.Secure.BindPort)
	// To client-go, a negative rate means no limit.
	g.ClientConnection = v1alpha1.ClientConnectionConfiguration{Kubeconfig: o.kubeconfig, ContentType: o.contentType, QPS: -1}
	if opts.QPS > 0 {
		g.ClientConnection.QPS, g.ClientConnection.Burst = opts.QPS, int32(opts.Burst)
	}
	g.LeaderElection = v1alpha1.LeaderElectionConfiguration{
		LeaderElect: &e.LeaderElect, LeaseDuration: e.LeaseDuration, RenewDeadline: e.RenewDeadline, RetryPeriod: e.RetryPeriod,
		ResourceLock: e.ResourceLock, ResourceName: e.ResourceName, ResourceNamespace: e.ResourceNamespace,
	}
	m, _ := o.migration() // The translation has refused a bad one.
	g.LeaderMigrationEnabled = o.migrate
	g.LeaderMigration = cmconfig.LeaderMigrationConfiguration(m)
	g.Debugging = v1alpha1.DebuggingConfiguration{EnableProfiling: &o.serve.Profiling, EnableContentionProfiling: &o.serve.ContentionProfiling}
	for _, controller := range opts.Controllers {
		g.Controllers = append(g.Controllers, controller.Name)
	}
	c.KubeCloudShared.UseServiceAccountCredentials = o.accounts
	c.KubeCloudShared.CloudProvider.Name = o.all.Lookup("cloud-provider").Value.String()
	c.KubeCloudShared.ClusterName = o.all.Lookup("cluster-name").Value.String()
	c.GarbageCollectorController.EnableGarbageCollector = &o.collect
	c.GarbageCollectorController.GCIgnoredResources = []kcmconfig.GroupResource{{Resource: "events"}, {Group: "events.k8s.io", Resource: "events"}}
	for _, excluded := range opts.Exclude {
		c.GarbageCollectorController.GCIgnoredResources = append(c.GarbageCollectorController.GCIgnoredResources, kcmconfig.GroupResource(excluded))
	}
}

func (o *options) describeIdentity(c *configuration) {
	s := o.settings.Identity
	files := func(f csrsigner.Files) kcmconfig.CSRSigningConfiguration {
		return kcmconfig.CSRSigningConfiguration{CertFile: f.CertFile, KeyFile: f.KeyFile}
	}
	c.CSRSigningController = kcmconfig.CSRSigningControllerConfiguration{
		ClusterSigningCertFile:                 s.SigningCA.CertFile,
		ClusterSigningKeyFile:                  s.SigningCA.KeyFile,
		ClusterSigningDuration:                 s.SigningDuration,
		KubeletServingSignerConfiguration:      files(s.KubeletServingCA),
		KubeletClientSignerConfiguration:       files(s.KubeletClientCA),
		KubeAPIServerClientSignerConfiguration: files(s.KubeAPIServerClientCA),
		LegacyUnknownSignerConfiguration:       files(s.LegacyUnknownCA),
	}
	c.SAController = kcmconfig.SAControllerConfiguration{ServiceAccountKeyFile: s.ServiceAccountKeyFile, RootCAFile: s.RootCAFile}
	c.LegacySATokenCleaner.CleanUpPeriod = s.LegacyTokenCleanUpPeriod
}

func (o *options) describeNodes(c *configuration) {
	s := o.settings.Nodes
	c.KubeCloudShared.AllocateNodeCIDRs = s.AllocateCIDRs
	c.KubeCloudShared.ClusterCIDR = s.ClusterCIDR
	c.KubeCloudShared.CIDRAllocatorType = o.all.Lookup("cidr-allocator-type").Value.String()
	c.NodeIPAMController = kcmconfig.NodeIPAMControllerConfiguration{
		NodeCIDRMaskSize: s.MaskSize, NodeCIDRMaskSizeIPv4: s.MaskSizeIPv4, NodeCIDRMaskSizeIPv6: s.MaskSizeIPv6,
	}
	c.NodeIPAMController.ServiceCIDR, c.NodeIPAMController.SecondaryServiceCIDR, _ = strings.Cut(s.ServiceCIDR, ",")
	c.NodeLifecycleController = kcmconfig.NodeLifecycleControllerConfiguration{
		NodeMonitorPeriod:         s.MonitorPeriod,
		NodeMonitorGracePeriod:    s.GracePeriod,
		NodeStartupGracePeriod:    s.StartupGracePeriod,
		NodeEvictionRate:          *s.EvictionRate,
		SecondaryNodeEvictionRate: *s.SecondaryEvictionRate,
		LargeClusterSizeThreshold: *s.LargeZoneThreshold,
		UnhealthyZoneThreshold:    *s.UnhealthyZoneThreshold,
	}
}

func (o *options) describeOthers(c *configuration) {
	s := o.settings
	c.HPAController = kcmconfig.HPAControllerConfiguration{
		HorizontalPodAutoscalerSyncPeriod:                   s.Batch.AutoscalerSyncPeriod,
		HorizontalPodAutoscalerTolerance:                    *s.Batch.AutoscalerTolerance,
		HorizontalPodAutoscalerDownscaleStabilizationWindow: *s.Batch.AutoscalerDownscaleStabilization,
		HorizontalPodAutoscalerCPUInitializationPeriod:      *s.Batch.AutoscalerCPUInitializationPeriod,
		HorizontalPodAutoscalerInitialReadinessDelay:        *s.Batch.AutoscalerInitialReadinessDelay,
	}
	c.EndpointController.EndpointUpdatesBatchPeriod = s.Network.EndpointsBatchPeriod
	c.EndpointSliceController.EndpointUpdatesBatchPeriod = s.Network.EndpointSliceBatchPeriod
	c.EndpointSliceController.MaxEndpointsPerSlice = s.Network.MaxEndpointsPerSlice
	c.EndpointSliceMirroringController.MirroringEndpointUpdatesBatchPeriod = s.Network.MirroringBatchPeriod
	c.EndpointSliceMirroringController.MirroringMaxEndpointsPerSubset = s.Network.MirroringMaxEndpointsPerSubset
	c.PodGCController.TerminatedPodGCThreshold = *s.Policy.TerminatedPodThreshold
	c.ResourceQuotaController.ResourceQuotaSyncPeriod = s.Policy.QuotaSyncPeriod
	c.AttachDetachController.DisableForceDetachOnTimeout = s.Storage.DisableForceDetachOnTimeout
	c.PersistentVolumeBinderController.VolumeConfiguration.EnableDynamicProvisioning = new(!s.Storage.DisableDynamicProvisioning)
}

func describeWorkers(c *configuration, running []loop.Controller) {
	for _, f := range workerFlagsIn(c) {
		if controller, err := manager.Find(running, f.controller); err == nil {
			*f.shown = int32(controller.WorkerCount())
		}
	}
}
