package stages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Content is the staged fields of an object, which may be of any kind. It is shared: don't change it.
type Content map[string]any

// liveFields of a spec say how much runs, not what, and reach every member at once.
var liveFields = []string{"replicas", "paused"}

func isSecret(obj *kinds.Object) bool { return obj.GroupVersionKind().GroupKind().String() == "Secret" }

// ContentOf returns the content of a result of kinds.Kind.Copy.
func ContentOf(base *kinds.Object) Content {
	if isSecret(base) {
		return Content{"data": base.Object["data"]}
	}
	content := maps.Clone(base.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata"} {
		delete(content, field)
	}
	if spec, ok := content["spec"].(map[string]any); ok {
		spec = maps.Clone(spec)
		for _, field := range liveFields {
			delete(spec, field)
		}
		content["spec"] = spec
	}
	return content
}

// Version identifies the content.
func (c Content) Version(salt string) string { return digest(salt, c) }

func digest[M ~map[string]V, V any](salt string, fields M) string {
	text, _ := json.Marshal(fields) // It was read from JSON.
	sum := sha256.Sum256(append([]byte(salt), text...))
	return fmt.Sprintf("%x", sum[:10])
}

// Into returns a new base that has this content in place of its own, as the revision's.
func (c Content) Into(base *kinds.Object, r Revision) *kinds.Object {
	result := kinds.Draft(base)
	for field := range ContentOf(base) {
		delete(result.Object, field)
	}
	for field, value := range c {
		if value != nil {
			result.Object[field] = value
		}
	}
	result = result.DeepCopy()
	// Setting a field fails only below one that is no map, and the API server has checked these.
	for _, field := range liveFields {
		if value, found, _ := unstructured.NestedFieldNoCopy(base.Object, "spec", field); found {
			_ = unstructured.SetNestedField(result.Object, value, "spec", field)
		}
	}
	if r.Restart != "" {
		_ = unstructured.SetNestedField(result.Object, r.Restart, "spec", "template", "metadata", "annotations", kinds.RestartAnnotation)
	}
	_ = unstructured.SetNestedField(result.Object, r.Mark(), "metadata", "annotations", kinds.VersionAnnotation)
	return result
}

// History keeps the versions of one object beside it on the hub: those of a Secret in Secrets, and any other's in ControllerRevisions.
type History struct {
	Client *client.Client
	Of     *kinds.Object
	Salt   string
}

// HistoryRights are what a controller needs for History.
func HistoryRights(secrets bool) []rbac.Right {
	rights := []rbac.Right{rbac.May(kind.ControllerRevision, rbac.Get, rbac.Create, rbac.Delete).IfGranted()}
	if secrets {
		rights = append(rights, rbac.May(kind.Secret, rbac.Get, rbac.Create, rbac.Delete).IfGranted())
	}
	return rights
}

func (h History) resource() kind.Resource {
	if isSecret(h.Of) {
		return kind.Secret.Source().Resource
	}
	return kind.ControllerRevision.Source().Resource
}

func (h History) api() client.Objects[*kinds.Object] {
	return client.For(h.Client, kind.Unstructured(h.resource()))
}

func (h History) namespace() string { return cmp.Or(h.Of.GetNamespace(), rbac.Namespace) }

func name(version string) string { return "flyball-version-" + version }

// Save stores the content, unless it is there.
func (h History) Save(ctx context.Context, content Content) error {
	stored := &kinds.Object{Object: map[string]any{"data": map[string]any(content), "revision": int64(0)}}
	if isSecret(h.Of) {
		stored.Object = map[string]any{"data": content["data"], "type": "flyball.io/version", "immutable": true}
	}
	stored.SetGroupVersionKind(h.resource().GroupVersionKind())
	stored.SetNamespace(h.namespace())
	stored.SetName(name(content.Version(h.Salt)))
	stored.SetLabels(map[string]string{v1alpha1.FederateLabel: "false"})
	stored.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: h.Of.GetAPIVersion(), Kind: h.Of.GetKind(), Name: h.Of.GetName(), UID: h.Of.GetUID()}})
	if _, err := h.api().Create(ctx, stored); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("store the version: %w", err)
	}
	return nil
}

// Load returns nil if the version is not stored, or has been altered.
func (h History) Load(ctx context.Context, version string) (Content, error) {
	stored, err := h.api().Get(ctx, h.namespace(), name(version))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read an earlier version: %w", err)
	}
	content := Content{"data": stored.Object["data"]}
	if !isSecret(h.Of) {
		content, _ = stored.Object["data"].(map[string]any)
	}
	if content.Version(h.Salt) != version {
		return nil, nil
	}
	return content, nil
}

// Drop deletes a version, if it is the object's. Anyone who can edit the object can name another's in its State.
func (h History) Drop(ctx context.Context, version string) error {
	stored, err := h.api().Get(ctx, h.namespace(), name(version))
	if err == nil {
		if owners := stored.GetOwnerReferences(); len(owners) == 0 || owners[0].UID == h.Of.GetUID() {
			err = h.api().Delete(ctx, stored)
		}
	}
	if client.IgnoreGone(err) != nil {
		return fmt.Errorf("delete an earlier version: %w", err)
	}
	return nil
}
