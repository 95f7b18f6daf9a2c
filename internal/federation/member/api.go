// Package member holds what the federation controllers share: their API, and the way to a member cluster.
package member

import (
	"io/fs"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Namespace holds the members' credentials. Nothing in it is ever federated.
const Namespace = rbac.Namespace

// Federation's kinds.
var (
	Cluster = kind.Define[v1alpha1.Cluster]("clusters", kind.ClusterScoped, kind.JSON, v1alpha1.AddToScheme)
	Policy  = kind.Define[v1alpha1.PlacementPolicy]("placementpolicies", kind.Namespaced, kind.JSON, v1alpha1.AddToScheme)
	// Credentials are watched only once there is a Cluster.
	Credentials = kind.Secret.Only(kind.Scope{Namespace: Namespace})
)

// CRDs returns the definitions of Cluster and PlacementPolicy.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, k := range []kind.Any{Cluster, Policy} {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		text, err := fs.ReadFile(v1alpha1.CRDs, "crds/flyball.io_"+k.Source().Resource.Resource+".yaml")
		utilruntime.Must(err)
		utilruntime.Must(yaml.Unmarshal(text, crd))
		crds = append(crds, crd)
	}
	return crds
}

// Readiness returns the Cluster's Ready condition, or nil before its first probe.
func Readiness(c *v1alpha1.Cluster) *metav1.Condition {
	return meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ClusterReady)
}

// Ready reports whether the member can be written to.
func Ready(c *v1alpha1.Cluster) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, v1alpha1.ClusterReady)
}
