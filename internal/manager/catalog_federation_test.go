package manager

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestEachServerWatchesWhatItSkips(t *testing.T) {
	var servers []string
	for _, c := range Catalog(new(config.Config)) {
		if c.Skip.Kind == nil {
			continue
		}
		servers = append(servers, strings.TrimSuffix(c.Name, "-controller"))
		if !slices.ContainsFunc(c.Watches, func(w loop.Watch) bool { return w.Source() == c.Skip.Kind.Source() }) {
			t.Errorf("%s does not watch %s", c.Name, c.Skip.Kind.Source().Resource)
		}
	}
	const want = "cronjob daemonset deployment disruption endpoints endpointslice federation-cronjob horizontal-pod-autoscaler job persistentvolume-binder replicaset replicationcontroller service-lb statefulset volume-growth"
	if got := strings.Join(servers, " "); got != want {
		t.Errorf("these leave objects to the members: %s; want %s", got, want)
	}
}

func TestWhatIsLeftToMembers(t *testing.T) {
	label := map[string]string{v1alpha1.FederateLabel: "true"}
	for _, tt := range []struct {
		name, hub string
		meta      metav1.ObjectMeta
		skipped   bool
	}{
		{"an ordinary object runs", config.SharedHub, metav1.ObjectMeta{Namespace: "app"}, false},
		{"one that opts in does not", config.SharedHub, metav1.ObjectMeta{Namespace: "app", Labels: label}, true},
		{"nor one whose copies remain", config.SharedHub, metav1.ObjectMeta{Namespace: "app", Finalizers: []string{v1alpha1.FederationFinalizer}}, true},
		{"an inherited label is no opt-in", config.SharedHub, metav1.ObjectMeta{Namespace: "app", Labels: label, OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}, false},
		{"a dedicated hub runs nothing", config.DedicatedHub, metav1.ObjectMeta{Namespace: "app"}, true},
		{"but flyball", config.DedicatedHub, metav1.ObjectMeta{Namespace: "flyball-system"}, false},
	} {
		var cfg config.Config
		cfg.Federation.Hub = tt.hub
		if c, err := Find(Catalog(&cfg), "replicaset-controller"); err != nil || c.Skip.If(&tt.meta, nil) != tt.skipped {
			t.Errorf("%s: wrong, or %v", tt.name, err)
		}
	}
}
