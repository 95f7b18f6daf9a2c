package kind

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that the cache trims; see Trimmer.
var (
	Pod  = Define[corev1.Pod]("pods", Namespaced, Protobuf).Trimmed
	Node = Define[corev1.Node]("nodes", ClusterScoped, Protobuf).Trimmed
)

// Built-in kinds that several packages use. A kind with one user is defined beside it.
var (
	ConfigMap             = Define[corev1.ConfigMap]("configmaps", Namespaced, Protobuf)
	Endpoints             = Define[corev1.Endpoints]("endpoints", Namespaced, Protobuf) //nolint:staticcheck // Deprecated, and still kept up.
	Event                 = Define[corev1.Event]("events", Namespaced, Protobuf)
	Namespace             = Define[corev1.Namespace]("namespaces", ClusterScoped, Protobuf)
	PersistentVolume      = Define[corev1.PersistentVolume]("persistentvolumes", ClusterScoped, Protobuf)
	PersistentVolumeClaim = Define[corev1.PersistentVolumeClaim]("persistentvolumeclaims", Namespaced, Protobuf)
	ReplicationController = Define[corev1.ReplicationController]("replicationcontrollers", Namespaced, Protobuf)
	ResourceQuota         = Define[corev1.ResourceQuota]("resourcequotas", Namespaced, Protobuf)
	Secret                = Define[corev1.Secret]("secrets", Namespaced, Protobuf)
	Service               = Define[corev1.Service]("services", Namespaced, Protobuf)
	ServiceAccount        = Define[corev1.ServiceAccount]("serviceaccounts", Namespaced, Protobuf)

	ControllerRevision = Define[appsv1.ControllerRevision]("controllerrevisions", Namespaced, Protobuf)
	DaemonSet          = Define[appsv1.DaemonSet]("daemonsets", Namespaced, Protobuf)
	Deployment         = Define[appsv1.Deployment]("deployments", Namespaced, Protobuf)
	ReplicaSet         = Define[appsv1.ReplicaSet]("replicasets", Namespaced, Protobuf)
	StatefulSet        = Define[appsv1.StatefulSet]("statefulsets", Namespaced, Protobuf)
	CronJob            = Define[batchv1.CronJob]("cronjobs", Namespaced, Protobuf)
	Job                = Define[batchv1.Job]("jobs", Namespaced, Protobuf)

	ClusterRole              = Define[rbacv1.ClusterRole]("clusterroles", ClusterScoped, Protobuf)
	CustomResourceDefinition = Define[apiextensionsv1.CustomResourceDefinition]("customresourcedefinitions", ClusterScoped, Protobuf, apiextensionsv1.AddToScheme)
	EndpointSlice            = Define[discoveryv1.EndpointSlice]("endpointslices", Namespaced, Protobuf)
	HorizontalPodAutoscaler  = Define[autoscalingv2.HorizontalPodAutoscaler]("horizontalpodautoscalers", Namespaced, Protobuf)
	Lease                    = Define[coordinationv1.Lease]("leases", Namespaced, Protobuf)
	PodDisruptionBudget      = Define[policyv1.PodDisruptionBudget]("poddisruptionbudgets", Namespaced, Protobuf)
	ResourceClaim            = Define[resourcev1.ResourceClaim]("resourceclaims", Namespaced, Protobuf)
	StorageClass             = Define[storagev1.StorageClass]("storageclasses", ClusterScoped, Protobuf)

	APIService = Metadata(Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
		Kind:                 "APIService",
	})
)
