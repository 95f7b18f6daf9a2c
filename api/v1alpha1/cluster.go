package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterReady is the condition that says whether a member can be written to.
const ClusterReady = "Ready"

// DrainTaint is the key of the NoExecute taint that `flyball drain` sets.
const DrainTaint = "flyball.io/drain"

// Cluster is a member of the federation. Selectors match its labels.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Region,type=string,JSONPath=`.status.region`
// +kubebuilder:printcolumn:name=Zones,type=string,JSONPath=`.status.zones`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Server,type=string,JSONPath=`.spec.server`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ClusterSpec `json:"spec"`
	// +optional
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterSpec says how to reach a member, and what it should not be given.
type ClusterSpec struct {
	// Server is the URL of the member's API server. It replaces the one in a stored kubeconfig.
	// +kubebuilder:validation:Pattern=`^https?://.+`
	Server string `json:"server,omitempty"`
	// SecretRef names a Secret in flyball-system with the key kubeconfig, or the keys token and ca.crt.
	SecretRef SecretReference `json:"secretRef"`
	// Agent is set for a member that dials the hub. The Secret then holds what the hub knows the agent by.
	Agent *Agent `json:"agent,omitempty"`
	// ID, if set, is the UID that the member's kube-system namespace must have.
	ID string `json:"id,omitempty"`
	// Taints keep out the objects whose PlacementPolicy does not tolerate them.
	// +listType=atomic
	Taints []Taint `json:"taints,omitempty"`
}

// Agent describes the way to a member that runs `flyball agent`.
type Agent struct {
	// Gateways are the addresses, as HOST:PORT, at which agents and flyball's commands reach the hub's gateway.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Gateways []string `json:"gateways"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// TaintEffect is what a taint does to the objects that do not tolerate it.
// +kubebuilder:validation:Enum=NoSchedule;NoExecute
type TaintEffect string

// The effects.
const (
	// NoSchedule lets the member keep what it has, and gives it no further copy or replica.
	NoSchedule TaintEffect = "NoSchedule"
	// NoExecute also moves away what the member has.
	NoExecute TaintEffect = "NoExecute"
)

// Taint marks a member as unfit for most objects.
type Taint struct {
	// +kubebuilder:validation:MinLength=1
	Key    string      `json:"key"`
	Value  string      `json:"value,omitempty"`
	Effect TaintEffect `json:"effect"`
}

// ClusterStatus is what was last learned of a member.
type ClusterStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Zones are the distinct zones of its Nodes, sorted.
	// +listType=atomic
	Zones []string `json:"zones,omitempty"`
	// Region is the one that most of its Nodes are in.
	Region string `json:"region,omitempty"`
	// Version is that of its API server.
	Version string `json:"version,omitempty"`
	// ID is the UID of its kube-system namespace.
	ID string `json:"id,omitempty"`
	// Connection identifies the address and the version of the Secret that last passed a probe.
	Connection string `json:"connection,omitempty"`
	// Gateway is the address at which the hub's own processes reach the one that the member's agent last connected to.
	Gateway string `json:"gateway,omitempty"`
	// CredentialsExpire is when the token of the member's account, or its agent's certificate, runs out unless it is renewed.
	CredentialsExpire *metav1.Time `json:"credentialsExpire,omitempty"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Cluster `json:"items"`
}
