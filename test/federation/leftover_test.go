package federation

import (
	"cmp"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// The watches of "a" and "b" can be held, and then show a copy after it has gone.
func TestANewObjectOfAnOldName(t *testing.T) {
	var lag testbed.Lag
	f := newFederation(t, config.FederationSettings{})
	f.a.traffic.Disturb(lag.On("jobs"))
	f.b.traffic.Disturb(lag.On("deployments"))
	f.begin(t)

	t.Run("a Job does not end as the old one did", func(t *testing.T) {
		ns := f.namespace(t)
		hub, a, _ := f.everywhere(kind.Job, ns, "j")
		f.hub.Apply(t, ns, job)
		a.setStatus(t, failed)
		hub.await(t, "{.status.failed}", "7")
		f.awaitQuiet(t, ns)
		release := lag.Hold()
		defer release()
		hub.delete(t)
		hub.awaitGone(t)

		f.hub.Apply(t, ns, job)
		testbed.Consistently(t, time.Second, func() error { return hub.is(t, "{.status.failed}", "") })
		release()
		a.await(t, "{.spec.completions} {.spec.suspend}", "3 false")
	})

	// orphan leaves copies of 1 and 3 replicas behind.
	orphan := func(t *testing.T) (ns string, hub, a, b object) {
		t.Helper()
		ns = f.namespace(t)
		hub, a, b = f.everywhere(kind.Deployment, ns, "web")
		f.hub.Apply(t, ns, deployment("web", 4, `federation.kubernetes.io/deployment-preferences: '{"clusters":{"a":{"weight":1},"b":{"weight":3}}}'`))
		hub.await(t, report, "a: 0 of 1 available; b: 0 of 3 available")
		hub.delete(t, metav1.DeletePropagationOrphan)
		hub.await(t, "{.metadata.finalizers[*]}", "orphan")
		hub.patch(t, `{"metadata":{"finalizers":null}}`)
		return ns, hub, a, b
	}
	t.Run("a Deployment keeps the replicas of copies that stand", func(t *testing.T) {
		ns, hub, a, b := orphan(t)
		f.hub.Apply(t, ns, deployment("web", 4, ""))
		b.await(t, `{.metadata.annotations.flyball\.io/source}`, hub.read(t, "{.metadata.uid}"))
		f.awaitQuiet(t, ns)
		testbed.Must(t, cmp.Or(a.is(t, replicas, "1"), b.is(t, replicas, "3")))
	})
	t.Run("and not of those that have gone", func(t *testing.T) {
		ns, hub, a, b := orphan(t)
		release := lag.Hold()
		defer release()
		a.delete(t)
		b.delete(t)
		f.hub.Apply(t, ns, deployment("web", 4, ""))
		hub.await(t, "{.metadata.finalizers[*]}", v1alpha1.FederationFinalizer)
		release()
		hub.await(t, report, "a: 0 of 2 available; b: 0 of 2 available")
	})
}
