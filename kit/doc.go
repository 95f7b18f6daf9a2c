// Package kit is a small toolkit for Kubernetes controllers. flyball's own controllers use it, and it
// works as well with plain client-go: [NewTyped] adapts its typed clients.
//
// # Coming from k8s.io/kubernetes/pkg/controller
//
//	There                                       Here, or in client-go
//	BaseControllerRefManager, and those for     Adopter
//	  Pod, ReplicaSet and ControllerRevision
//	RecheckDeletionTimestamp                    Recheck
//	GenerateDeleteOwnerRefStrategicMergeBytes   Adopter.Release
//	FilterClaimedPods                           Filter, with metav1.IsControlledBy
//	ControllerExpectations, UIDSet,             Expectations
//	  UIDTrackingControllerExpectations
//	ExpectationsTimeout                         Expectations.Expiry
//	PodControlInterface, RealPodControl         PodControl, over NewTyped
//	RSControlInterface, RealRSControl           ReplicaSetControl, over NewTyped
//	RealControllerRevisionControl               NewTyped
//	FakePodControl                              your own Writer
//	GetPodFromTemplate                          NewPod
//	FailedCreatePodReason and its like          FailedCreate and its like
//	IsPodActive, FilterActivePods               PodActive, with Filter
//	IsPodTerminating, FilterTerminatingPods,    PodTerminating, with Filter
//	  CountTerminatingPods
//	FindMinNextPodAvailabilityCheck             the least wait that PodAvailable gives
//	FilterReplicaSets, FilterActiveReplicaSets  Filter, with ReplicaSetActive
//	ActivePods, ActivePodsWithRanks             SortPodsForDeletion
//	ByLogging                                   SortPodsForLogs
//	ReplicaSetsByCreationTimestamp,             OlderFirst
//	  ControllersByCreationTimestamp
//	ReplicaSetsBySizeOlder                      LargerOlderFirst
//	ReplicaSetsBySizeNewer                      LargerNewerFirst
//	AddOrUpdateTaintOnNode, PatchNodeTaints     AddTaints
//	RemoveTaintOffNode                          RemoveTaints
//	AddOrUpdateLabelsOnNode                     a merge patch of metadata.labels
//	PodKey                                      cache.MetaObjectToName
//	KeyFunc                                     cache.DeletionHandlingMetaNamespaceKeyFunc
//	AddPodControllerIndexer, FilterPodsByOwner, the informer's AddIndexers, and ByIndex
//	  AddPodNodeNameIndexer
//	ResyncPeriodFunc, NoResyncPeriodFunc,       the period of informers.NewSharedInformerFactory; 0 for none
//	  StaticResyncPeriodFunc
//	ComputeHash                                 none: it moves with the API's types, so compare templates
//
// The client builders of k8s.io/controller-manager are [SharedIdentity] and [AccountEach]. [FindOwner],
// [SelectorIndex] and [SlowStart] have no exported counterpart.
package kit
