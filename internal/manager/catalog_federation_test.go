package manager

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestEachServerWatchesWhatItSkips(t *testing.T) {
	for name, k := range servers {
		c, err := Find(new(Config).Catalog(), name)
		if err != nil || !slices.ContainsFunc(c.Watches, func(w loop.Watch) bool { return w.Source() == k.Source() }) {
			t.Errorf("%s does not watch %s: %v", name, k.Source().Resource, err)
		}
	}
}

func TestWhatIsLeftToMembers(t *testing.T) {
	label := map[string]string{v1alpha1.FederateLabel: "true"}
	for _, tt := range []struct {
		name, hub string
		meta      metav1.ObjectMeta
		skipped   bool
	}{
		{"an ordinary object runs", SharedHub, metav1.ObjectMeta{Namespace: "app"}, false},
		{"one that opts in does not", SharedHub, metav1.ObjectMeta{Namespace: "app", Labels: label}, true},
		{"nor one whose copies remain", SharedHub, metav1.ObjectMeta{Namespace: "app", Finalizers: []string{v1alpha1.FederationFinalizer}}, true},
		{"an inherited label is no opt-in", SharedHub, metav1.ObjectMeta{Namespace: "app", Labels: label, OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}, false},
		{"a dedicated hub runs nothing", DedicatedHub, metav1.ObjectMeta{Namespace: "app"}, true},
		{"but flyball", DedicatedHub, metav1.ObjectMeta{Namespace: "flyball-system"}, false},
	} {
		var config Config
		config.Federation.Hub = tt.hub
		if c, err := Find(config.Catalog(), "replicaset-controller"); err != nil || c.Skip.If(&tt.meta) != tt.skipped {
			t.Errorf("%s: wrong, or %v", tt.name, err)
		}
	}
}
