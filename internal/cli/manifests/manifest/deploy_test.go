package manifest

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/internal/core/cloud/nodeinit"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestOnlyTheInitialiserRunsOnNodesThatWaitForIt(t *testing.T) {
	for name, want := range map[string]bool{nodeinit.Name: true, collector: false} {
		tolerations := Deployment{Slice: loop.Slice{Controllers: []loop.Controller{{Name: name}}}}.pod("p").Spec.Tolerations
		got := slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.Key == cloudapi.TaintExternalCloudProvider })
		if got != want {
			t.Errorf("%s tolerates %v", name, tolerations)
		}
	}
}
