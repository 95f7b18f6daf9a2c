package batch

import (
	"encoding/json"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/test/testbed"
)

const (
	stateKey  = "sandbox.flyball.io/state"
	lingerKey = "sandbox.flyball.io/linger"
	usageKey  = "sandbox.flyball.io/usage"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// space is a test's own namespace.
type space struct {
	*testing.T
	bed *testbed.Bed
	ns  string
}

// scenarios run side by side. They mostly wait, so they are not held to one for each CPU as
// parallel tests are.
type scenarios map[string]func(space)

func (all scenarios) run(t *testing.T, bed *testbed.Bed) {
	var running sync.WaitGroup
	for name, scenario := range all {
		running.Go(func() { t.Run(name, func(t *testing.T) { scenario(space{t, bed, bed.Namespace(t)}) }) })
	}
	running.Wait()
}

func (s space) patch(resource schema.GroupVersionResource, name, patch string, subresource ...string) {
	s.Helper()
	_, err := s.bed.Dynamic.Resource(resource).Namespace(s.ns).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	testbed.Must(s, err)
}

func (s space) annotatePod(name, key, value string) {
	s.Helper()
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}})
	testbed.Must(s, err)
	s.patch(podResource, name, string(patch))
}

func (s space) awaitEvent(object, reason, text string) {
	s.Helper()
	s.bed.AwaitEvent(s, s.ns, object, reason, text)
}

var podResource = corev1.SchemeGroupVersion.WithResource("pods")
