//go:build extended

package compare

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

// user is the client that makes the work. It speaks protobuf, to leave the cores to the others.
func user(t *testing.T, bed *testbed.Bed) kubernetes.Interface {
	config := rest.CopyConfig(bed.REST)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	testbed.Must(t, err)
	return client
}

// follow runs the informer until the test ends. Progress is watched, since polling would load the API server.
func follow(t *testing.T, informer cache.SharedIndexInformer) cache.Store {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		informer.RunWithContext(ctx)
		close(ended)
	}()
	t.Cleanup(func() { cancel(); <-ended })
	if !cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced) {
		t.FailNow()
	}
	return informer.GetStore()
}

// population returns a count of the objects of a resource that match the label selector.
func population(t *testing.T, bed *testbed.Bed, resource schema.GroupVersionResource, selector string) func() int {
	client, err := metadata.NewForConfig(bed.REST)
	testbed.Must(t, err)
	narrow := func(o *metav1.ListOptions) { o.LabelSelector = selector }
	store := follow(t, metadatainformer.NewFilteredMetadataInformer(client, resource, "", 0, nil, narrow).Informer())
	return func() int { return len(store.ListKeys()) }
}

// matching returns a count of the store's objects that pass the test.
func matching[T any](store cache.Store, test func(T) bool) func() int {
	return func() (n int) {
		for _, obj := range store.List() {
			if test(obj.(T)) {
				n++
			}
		}
		return n
	}
}

// await waits until the count is the wanted one, and fails once it has stood still for a quarter of an hour.
// A thousand rollouts advance side by side, so the first ends little before the last.
func await(t *testing.T, what string, want int, count func() int) {
	t.Helper()
	last, moved := count(), time.Now()
	for last != want {
		time.Sleep(25 * time.Millisecond)
		if now := count(); now != last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > 15*time.Minute {
			t.Fatalf("%s: stuck at %d, want %d", what, last, want)
		}
	}
}

// each calls do for 0 to n-1, sixteen at a time.
func each(t *testing.T, n int, do func(i int) error) {
	t.Helper()
	const lanes = 16
	_, err := kit.Each(lanes, func(lane int) (err error) {
		for i := lane; i < n && err == nil; i += lanes {
			err = do(i)
		}
		return err
	})
	testbed.Must(t, err)
}
