package reconcile

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFinalizers(t *testing.T) {
	for _, tt := range []struct {
		name         string
		change       func(metav1.Object, string)
		before, want []string
	}{
		{"the first is added", AddFinalizer, nil, []string{"ours"}},
		{"it is added last", AddFinalizer, []string{"a"}, []string{"a", "ours"}},
		{"it is not added twice", AddFinalizer, []string{"ours", "a"}, []string{"ours", "a"}},
		{"the others keep their order", RemoveFinalizer, []string{"b", "ours", "a"}, []string{"b", "a"}},
		{"every repeat is removed", RemoveFinalizer, []string{"ours", "ours"}, nil},
		{"an absent one is not missed", RemoveFinalizer, []string{"a"}, []string{"a"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			shared := append(slices.Clone(tt.before), "spare capacity")
			obj := &metav1.ObjectMeta{Finalizers: shared[:len(tt.before)]}
			tt.change(obj, "ours")
			if !slices.Equal(obj.Finalizers, tt.want) {
				t.Errorf("got %q, want %q", obj.Finalizers, tt.want)
			}
			if !slices.Equal(shared, append(tt.before, "spare capacity")) {
				t.Errorf("the shared list became %q", shared)
			}
			if AwaitsFinalizer(obj, "ours") {
				t.Error("an object that is not being deleted awaits the finalizer")
			}
			obj.DeletionTimestamp = new(metav1.Now())
			if got := AwaitsFinalizer(obj, "ours"); got != slices.Contains(tt.want, "ours") {
				t.Errorf("once deleted, awaits the finalizer: %v", got)
			}
		})
	}
}
