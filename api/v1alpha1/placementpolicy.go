package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlacementPolicy says which members get the objects that name it in the annotation
// flyball.io/placement-policy, and how their replicas are divided. A Namespace's policy is the default for its
// contents, and their upper bound.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Rebalance,type=boolean,JSONPath=`.spec.rebalance`
// +kubebuilder:printcolumn:name=Spread,type=boolean,JSONPath=`.spec.spreadOverRegions`
// +kubebuilder:printcolumn:name=Dependencies,type=boolean,JSONPath=`.spec.includeDependencies`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type PlacementPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec PlacementPolicySpec `json:"spec"`
}

// PlacementPolicySpec is a policy's rules.
type PlacementPolicySpec struct {
	// ClusterSelector picks members by their labels. Without it, all are picked.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// Clusters, if given, narrows the members to those listed and says how they share replicas.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Clusters []ClusterShare `json:"clusters,omitempty"`
	// Pick, if given, takes only so many of those members: the ones with the most free capacity, which then stay.
	// +kubebuilder:validation:Minimum=1
	Pick int32 `json:"pick,omitempty"`
	// Replicas says whether the members share a workload's replicas, or each runs them all. The default is Each
	// in a Namespace with the label flyball.io/federate=all, and Divide elsewhere.
	Replicas ReplicaMode `json:"replicas,omitempty"`
	// Rebalance moves running replicas to keep to the weights. Without it, only new replicas follow them.
	Rebalance bool `json:"rebalance,omitempty"`
	// SpreadOverRegions divides replicas evenly between regions first, and by weight within each.
	SpreadOverRegions bool `json:"spreadOverRegions,omitempty"`
	// Tolerations name the taints that do not apply.
	// +listType=atomic
	Tolerations []Toleration `json:"tolerations,omitempty"`
	// Overrides change the copies in some members, in order.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Overrides []Override `json:"overrides,omitempty"`
	// IncludeDependencies brings along the ConfigMaps, Secrets and ServiceAccount that a workload's pods name.
	IncludeDependencies bool `json:"includeDependencies,omitempty"`
	// DeleteData also removes claims, volumes and CRDs from a member that is no longer selected.
	DeleteData bool `json:"deleteData,omitempty"`
	// ServiceAccountName, in a Namespace's policy, has the contents written to each member as that account of the
	// namespace there, so that the member's RBAC decides.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Rollout has edits reach the members in stages. Without it they reach all at once.
	Rollout *Rollout `json:"rollout,omitempty"`
}

// Rollout says in which order the members get an edit.
type Rollout struct {
	// Stages begin one after another, each when the one before is available. A member is in the first that selects it.
	// Those that none selects come last.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Stages []Stage `json:"stages,omitempty"`
	// MaxConcurrent is how many members may be changing at once. By default all of a stage do.
	// +kubebuilder:validation:Minimum=1
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// ProgressDeadline is how long a member may take to become available before the rollout halts. The default is 10m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10m"
	ProgressDeadline *metav1.Duration `json:"progressDeadline,omitempty"`
}

// Stage is some members that get an edit together.
type Stage struct {
	// ClusterSelector picks the members by their labels. Without it, the stage has all that are left.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// Approval keeps the stage from beginning until `flyball rollout approve`.
	Approval bool `json:"approval,omitempty"`
	// Soak is how long the stage must stay available before the next begins.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 30m"
	Soak *metav1.Duration `json:"soak,omitempty"`
	// MaxConcurrent replaces the rollout's for this stage.
	// +kubebuilder:validation:Minimum=1
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
}

// ReplicaMode is how the members share a workload.
// +kubebuilder:validation:Enum=Divide;Each
type ReplicaMode string

// The modes.
const (
	// Divide shares the replicas out.
	Divide ReplicaMode = "Divide"
	// Each gives every member a whole copy.
	Each ReplicaMode = "Each"
)

// ClusterShare is one member's part of the replicas.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",message="minReplicas must not exceed maxReplicas"
type ClusterShare struct {
	// Name is a Cluster's, or "*" for each that is not listed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Weight is its part of what is left after the minimums.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Weight *int32 `json:"weight,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MinReplicas int32 `json:"minReplicas,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
}

// Toleration matches the taints with its key, and with its value and effect where those are given.
type Toleration struct {
	// +kubebuilder:validation:MinLength=1
	Key    string      `json:"key"`
	Value  string      `json:"value,omitempty"`
	Effect TaintEffect `json:"effect,omitempty"`
}

// Override patches the copies that match all of the fields that are given.
type Override struct {
	// Clusters are names of members.
	// +listType=set
	Clusters        []string              `json:"clusters,omitempty"`
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// Kind is one such as Deployment, for a policy that objects of several kinds share.
	Kind string `json:"kind,omitempty"`
	// Patch is a JSON patch.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Patch []PatchOperation `json:"patch"`
}

// PatchOperation is one step of a JSON patch.
type PatchOperation struct {
	// +kubebuilder:validation:Enum=add;replace;remove
	Op string `json:"op"`
	// Path is a JSON pointer, such as /spec/template/spec/containers/0/image.
	// +kubebuilder:validation:Pattern=`^/.+`
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/metadata') || self.startsWith('/metadata/labels') || self.startsWith('/metadata/annotations')",message="of the metadata, only labels and annotations can be overridden"
	Path  string                `json:"path"`
	Value *apiextensionsv1.JSON `json:"value,omitempty"`
}

// PlacementPolicyList is a list of PlacementPolicies.
//
// +kubebuilder:object:root=true
type PlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []PlacementPolicy `json:"items"`
}
