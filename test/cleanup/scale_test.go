//go:build extended

package cleanup

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/cleanup/namespace"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestScaleNamespaceOf20000Objects(t *testing.T) {
	const objects = 20000
	bed := testbed.Shared(t)
	p := newPlace(t, bed)
	p.many(objects, configMaps, "content")
	flyball, ns, started := bed.Run(t, namespace.Controller), p.namespace(), time.Now()
	ns.delete(background)
	// Each wait ends at the next progress, so only a stall fails.
	for left := int64(objects); left > 0; time.Sleep(time.Second) {
		before := left
		testbed.Eventually(t, func() error {
			list, err := bed.Client.CoreV1().ConfigMaps(p.ns).List(t.Context(), metav1.ListOptions{Limit: 1})
			if err != nil {
				return err
			}
			left = int64(len(list.Items)) + ptr.Deref(list.RemainingItemCount, 0)
			return testbed.Equal("progress", left < before, true)
		})
	}
	awaitGone(ns)
	requests := work(flyball, p.ns)
	t.Logf("%d requests in %v", requests, time.Since(started))
	if requests > objects/20 {
		t.Errorf("%d objects took %d requests", objects, requests)
	}
}
