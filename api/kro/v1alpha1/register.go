package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

var (
	definitionVersion = schema.GroupVersion{Group: "kro.run", Version: "v1alpha1"}
	revisionVersion   = schema.GroupVersion{Group: "internal.kro.run", Version: "v1alpha1"}
)

// AddToScheme registers both kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(definitionVersion, &ResourceGraphDefinition{}, &ResourceGraphDefinitionList{})
	s.AddKnownTypes(revisionVersion, &GraphRevision{}, &GraphRevisionList{})
	metav1.AddToGroupVersion(s, definitionVersion)
	metav1.AddToGroupVersion(s, revisionVersion)
	return nil
}

// DeepCopyObject implements runtime.Object.
func (d *ResourceGraphDefinition) DeepCopyObject() runtime.Object { return clone(d) }

// DeepCopyObject implements runtime.Object.
func (l *ResourceGraphDefinitionList) DeepCopyObject() runtime.Object { return clone(l) }

// DeepCopyObject implements runtime.Object.
func (r *GraphRevision) DeepCopyObject() runtime.Object { return clone(r) }

// DeepCopyObject implements runtime.Object.
func (l *GraphRevisionList) DeepCopyObject() runtime.Object { return clone(l) }

// clone goes by way of JSON: these objects are mostly raw JSON already, and are copied only to be written.
func clone[T any](in *T) *T {
	data, err := json.Marshal(in)
	utilruntime.Must(err)
	var out *T
	utilruntime.Must(json.Unmarshal(data, &out))
	return out
}
