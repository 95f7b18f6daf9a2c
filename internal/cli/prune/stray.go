// Package prune is `flyball prune`, which finds the copies that the hub does not account for, and removes them on request.
package prune

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Reason is why a copy is a stray.
type Reason string

// The reasons.
const (
	// NoOriginal means that the object of which this is a copy is not on the hub.
	NoOriginal Reason = "NoOriginal"
	// NotFederated means that the hub has an object of the name, and has not placed it.
	NotFederated Reason = "NotFederated"
	// Newer means that the copy was written from a state that the hub has lost.
	Newer Reason = "Newer"
	// OtherHub means that another hub wrote the copy, and that this one has an object of the name.
	OtherHub Reason = "OtherHub"
)

// Stray is a copy that federation leaves as it is.
type Stray struct {
	Member    string `json:"member"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Reason    Reason `json:"reason"`
	// Hub is the ID of the hub that wrote the copy, unless that is this one.
	Hub string `json:"hub,omitempty"`
	// Outcome is what came of a request to delete or revert it, and Done whether that was carried out.
	Outcome string `json:"outcome,omitempty"`
	Done    bool   `json:"done,omitempty"`

	copy    inventory.Object
	cluster *inventory.Cluster
}

// isCopy tells a copy from an object that a member's controller has given a copy's labels and annotations.
func isCopy(obj kind.Object) bool {
	applied := slices.ContainsFunc(obj.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kinds.FieldManager })
	return applied && obj.GetLabels()[kinds.HubLabel] != "" && obj.GetDeletionTimestamp() == nil
}

// judge returns why the member's copy is a stray, or "". original is the hub's object of the name, or nil.
func judge(hubID, member string, c, original kind.Object) Reason {
	if original == nil {
		return NoOriginal
	}
	_, placed := original.GetAnnotations()[placement.RecordAnnotation]
	record, _ := placement.ReadRecord(original.GetAnnotations()) // The controller replaces one that cannot be read.
	_, recorded := record.Members[member]
	sameObject := c.GetAnnotations()[kinds.SourceAnnotation] == string(original.GetUID())
	ours := c.GetLabels()[kinds.HubLabel] == hubID
	switch {
	case ours && !placed:
		return NotFederated
	case ours && !sameObject && !recorded:
		return NoOriginal
	case placed && kinds.RevisionsOf(original).Newer(member, c):
		return Newer
	case !ours:
		return OtherHub
	}
	return ""
}

func (s Stray) why() string {
	text := map[Reason]string{
		NoOriginal: "has no original", NotFederated: "its original is not federated",
		Newer: "is newer than its original", OtherHub: "has not been adopted",
	}[s.Reason]
	if s.Hub != "" {
		text += "; from the hub " + s.Hub
	}
	return text
}
