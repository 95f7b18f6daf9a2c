package kinds

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// What federation writes, beside the record.
const (
	// FieldManager owns the fields that are applied to a copy.
	FieldManager = "flyball-federation"
	// HubLabel marks a copy, with the ID of its hub. Nothing without it is changed or deleted.
	HubLabel = "flyball.io/hub"
	// SourceAnnotation is the UID of a copy's original, and DigestAnnotation identifies what was last applied.
	SourceAnnotation = "flyball.io/source"
	DigestAnnotation = "flyball.io/digest"
	// HeldLabel marks the objects of a shared hub that have the finalizer, so that a watch finds them without a label of
	// their own. Its value is "all" if their Namespace has opted them in, and otherwise "true".
	HeldLabel = "flyball.io/federated"
	// MembersAnnotation shows each member's state, on kinds that have no conditions.
	MembersAnnotation = "flyball.io/members"
	// KeptAnnotation marks a dependency of an orphaned workload. Its copies stay when nothing needs it any more.
	KeptAnnotation = "flyball.io/kept"
	// ScaledAnnotation lists the members in which an autoscaler sets a workload's replicas.
	ScaledAnnotation = "federation.kubernetes.io/hpa-target-cluster-list"
)

// Labels and annotations that stay on the hub, by key and by prefix.
var (
	hubKeys = []string{
		v1alpha1.FederateLabel, v1alpha1.PolicyAnnotation, v1alpha1.AdoptAnnotation, v1alpha1.ConfigSeenAnnotation, placement.RecordAnnotation,
		HubLabel, SourceAnnotation, DigestAnnotation, HeldLabel, MembersAnnotation, KeptAnnotation, RevisionsAnnotation, StampAnnotation,
		v1alpha1.AllAnnotation, placement.PicksAnnotation, StagesAnnotation,
		corev1.LastAppliedConfigAnnotation, corev1.ServiceAccountUIDKey, "deprecated.daemonset.template.generation",
		"volume.kubernetes.io/selected-node",
		// By these a member's own Helm, Flux or Argo CD would take a copy for theirs, and prune it.
		helmRelease, HelmNamespaceAnnotation,
		"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id", "argocd.argoproj.io/instance",
	}
	hubPrefixes = []string{
		"federation.kubernetes.io/", "federation.alpha.kubernetes.io/", "applyset.kubernetes.io/", "deployment.kubernetes.io/", "pv.kubernetes.io/",
	}
)

// portable removes the labels or annotations that stay on the hub. Its result is never nil.
func portable(entries map[string]string) map[string]string {
	maps.DeleteFunc(entries, func(key, _ string) bool {
		return slices.Contains(hubKeys, key) || slices.ContainsFunc(hubPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	if entries == nil {
		return map[string]string{}
	}
	return entries
}

// Copy returns what every member gets of a hub object, before overrides and division. Treat it as a Draft.
func (k Kind) Copy(hub *Object, record placement.Record) *Object {
	c := &Object{Object: content(hub)}
	c.SetLabels(portable(hub.GetLabels()))
	annotations := portable(hub.GetAnnotations())
	if trackedByLabel(hub) {
		maps.Copy(annotations, notArgos)
	}
	c.SetAnnotations(annotations)
	if k.strip != nil {
		c = c.DeepCopy()
		k.strip(c, record)
	}
	return c
}

// content returns a shallow copy of an object without its metadata and status.
func content(obj *Object) map[string]any {
	fields := maps.Clone(obj.Object)
	delete(fields, "metadata")
	delete(fields, "status")
	return fields
}

// unstable is the field of a spec that digests leave out, since a member's autoscaler may change it at any time.
const unstable = "replicas"

// Marker gives the copies of one object their identity, and the label and annotations of a copy.
type Marker struct {
	Hub   *Object
	HubID string

	// Most copies differ only in their replicas, and so have the digest of the one before.
	last       map[string]any
	lastDigest string
}

// Mark finishes a copy. It is called last, so that no override can change what it sets.
func (m *Marker) Mark(c *Object) {
	hub := m.Hub
	labels, annotations := portable(c.GetLabels()), portable(c.GetAnnotations())
	labels[HubLabel] = m.HubID
	annotations[SourceAnnotation] = string(hub.GetUID())
	c.Object = content(c)
	c.SetGroupVersionKind(hub.GroupVersionKind())
	c.SetNamespace(hub.GetNamespace())
	c.SetName(hub.GetName())
	c.SetLabels(labels)
	c.SetAnnotations(annotations)
	if fields := withoutSpec(Draft(c).Object, unstable); !reflect.DeepEqual(fields, m.last) {
		m.last = fields
		m.lastDigest = digest(fields)
	}
	annotations[DigestAnnotation] = m.lastDigest
	c.SetAnnotations(annotations)
}

// Fingerprint identifies the content of a copy as a member stores it.
func Fingerprint(obj *Object) string { return digest(withoutSpec(content(obj), unstable)) }

// withoutSpec returns an object's fields less one of its spec.
func withoutSpec(fields map[string]any, name string) map[string]any {
	if spec, ok := fields["spec"].(map[string]any); ok {
		fields, spec = maps.Clone(fields), maps.Clone(spec)
		delete(spec, name)
		fields["spec"] = spec
	}
	return fields
}

func digest(fields map[string]any) string {
	text, _ := json.Marshal(fields) // It was read from JSON.
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:12])
}

// Contains reports whether have holds everything in want. It may have further keys, and lack empty values.
func Contains(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !Contains(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(have, want, Contains)
	}
	if have == nil {
		return empty(want)
	}
	return want == nil || have == want
}

func empty(value any) bool {
	return value == nil || value == "" || value == false || value == int64(0)
}

func without(path ...string) func(*Object, placement.Record) {
	return func(c *Object, _ placement.Record) { unstructured.RemoveNestedField(c.Object, path...) }
}

// stripToken leaves it to each member to fill a ServiceAccount's token Secret.
func stripToken(c *Object, _ placement.Record) {
	if Text(c, "type") == string(corev1.SecretTypeServiceAccountToken) {
		delete(c.Object, "data")
	}
}

func stripJob(c *Object, _ placement.Record) {
	// An expired part would be made, and run, again.
	unstructured.RemoveNestedField(c.Object, "spec", "ttlSecondsAfterFinished")
	unstructured.RemoveNestedField(c.Object, "spec", "managedBy")
	if manual, _, _ := unstructured.NestedBool(c.Object, "spec", "manualSelector"); manual {
		return
	}
	unstructured.RemoveNestedField(c.Object, "spec", "selector")
	for _, label := range []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"} {
		unstructured.RemoveNestedField(c.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(c.Object, "spec", "template", "metadata", "labels", label)
	}
}

// CheckMetadata refuses labels and annotations that an override has made something other than text.
func CheckMetadata(c *Object) error {
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedStringMap(c.Object, "metadata", field); err != nil {
			return fmt.Errorf("an override sets one of metadata.%s to something other than a string; quote its value", field)
		}
	}
	return nil
}
