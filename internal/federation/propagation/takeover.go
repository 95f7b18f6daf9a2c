package propagation

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// takeOver makes federation the only owner of the fields that it applies to an adopted object. An apply merely shares
// a field that had the value already, and the field would then stay after the hub has dropped it.
//
// The copy gets its revision only afterwards, so a copy without one may still need this. It returns the object as it is then.
func (s memberSync) takeOver(ctx context.Context, want, have *kinds.Object, ifUnchanged bool) (stored *kinds.Object, err error) {
	ours := have.GetLabels()[kinds.HubLabel] == s.hubID
	if ours {
		stored, err = s.reader.Get(ctx, s.key.Namespace, s.key.Name) // A watch leaves out the owners.
	} else {
		unstamped := kinds.Draft(want)
		unstamped.SetAnnotations(withEntry(want.GetAnnotations(), kinds.StampAnnotation, ""))
		stored, err = s.send(ctx, unstamped, have, ifUnchanged)
	}
	if err != nil {
		return nil, err
	}
	// If have was out of date, the apply that follows must still be checked against it.
	changed := ours && ifUnchanged && stored.GetResourceVersion() != have.GetResourceVersion()
	if changed || stored.GetUID() != have.GetUID() || kinds.RevisionOf(stored) > 0 {
		return have, nil
	}
	owners, shared, err := withoutShared(stored.GetManagedFields())
	if err != nil || !shared {
		return stored, err
	}
	return s.api.As(fieldManager).Edit(ctx, stored, func(c *kinds.Object) { c.SetManagedFields(owners) })
}

// withoutShared takes what federation has applied from every other owner, and reports whether any had some of it.
func withoutShared(entries []metav1.ManagedFieldsEntry) (kept []metav1.ManagedFieldsEntry, shared bool, _ error) {
	ours := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == fieldManager && e.Operation == metav1.ManagedFieldsOperationApply
	})
	if ours < 0 {
		return entries, false, nil
	}
	applied, err := fieldsOf(entries[ours])
	if err != nil {
		return nil, false, err
	}
	// The owner of a mere parent, such as a probe, would keep it there empty.
	taken := fieldpath.NewSet()
	for path := range applied.All() {
		for i := range path {
			taken.Insert(path[:i+1].Copy())
		}
	}
	for i, entry := range entries {
		if i == ours || entry.Subresource == "status" {
			kept = append(kept, entry)
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		rest := fields.Difference(taken)
		shared = shared || !rest.Equals(fields)
		if rest.Empty() {
			continue
		}
		text, err := rest.ToJSON()
		if err != nil {
			return nil, false, err
		}
		entry.FieldsV1 = metav1.NewFieldsV1(string(text))
		kept = append(kept, entry)
	}
	return kept, shared, nil
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("read the fields of %s: %w", entry.Manager, err)
	}
	return fields, nil
}
