package manifest

import (
	"testing"

	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/internal/core/cloud/nodeinit"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestOnlyTheInitialiserRunsOnNodesThatWaitForIt(t *testing.T) {
	for name, want := range map[string]bool{nodeinit.Name: true, Collector: false} {
		tolerations := Deployment{Slice: loop.Slice{Controllers: []loop.Controller{{Name: name}}}}.pod("p").Spec.Tolerations
		if got := len(tolerations) == 1 && tolerations[0].Key == cloudapi.TaintExternalCloudProvider; got != want {
			t.Errorf("%s tolerates %v", name, tolerations)
		}
	}
}
