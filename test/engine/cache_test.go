package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestInvariant2OneWatchServesEveryNeed(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	var contentType atomic.Value
	slice := testbed.SliceOf(
		probe(idle, []loop.Watch{loop.Reads(kind.Pod.Metadata())}),
		probe(idle, []loop.Watch{loop.Reads(kind.Pod)}),
		probe(idle, []loop.Watch{loop.Self(kind.Pod)}),
	)
	p := start(t, bed, loop.Options{Slice: slice}, func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err == nil && r.Verb == "watch" && r.Resource == "pods" {
			contentType.Store(response.Header.Get("Content-Type"))
		}
		return response, err
	}, health.Active)
	p.AwaitQuiet(t, "")

	testbed.Eventually(t, func() error { return testbed.Equal("open watches of pods", p.OpenWatches("pods"), 1) })
	if others := p.Requests(func(r testbed.Request) bool {
		return r.Resource != "" && r.Resource != "pods" && r.Resource != "leases"
	}); len(others) > 0 {
		t.Errorf("read what no controller needs: %+v", others)
	}
	if got := fmt.Sprint(contentType.Load()); !strings.Contains(got, "protobuf") {
		t.Errorf("pods are watched as %s", got)
	}
	p.Stop()
	testbed.Eventually(t, func() error { return testbed.Equal("watches left", p.OpenWatches("pods"), 0) })
}

func TestInvariant2SecretBodiesNeedAScope(t *testing.T) {
	t.Parallel()
	if err := probe(idle, []loop.Watch{loop.Reads(kind.Secret)}).Validate(); err == nil {
		t.Error("a watch of every Secret's body was accepted")
	}
	scoped := kind.Secret.Only(kind.Scope{Fields: "type=x"})
	testbed.Must(t, probe(idle, []loop.Watch{loop.Reads(scoped), loop.Reads(kind.Secret.Metadata())}).Validate())
}

func TestInvariant3TrimmingLosesNothing(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	template := testbed.Template("x", "note", "kept")
	template.Name, template.Spec.Containers[0].Env = "p", []corev1.EnvVar{{Name: "A", Value: "1"}}
	before, err := bed.Client.CoreV1().Pods(ns).Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	testbed.Must(t, err)

	inSync(t, bed, func(ctx context.Context, env *loop.Env) {
		pod, _ := loop.Cached(env, kind.Pod).Get(ns, "p")
		if pod.ManagedFields != nil || pod.Spec.Containers[0].Env != nil || pod.Annotations["note"] != "kept" {
			t.Errorf("cached as %+v", pod)
		}
		if _, err := client.For(env.Client, kind.Pod).Edit(ctx, pod, func(p *corev1.Pod) { p.Labels["edited"] = "yes" }); err != nil {
			t.Error(err)
		}
		unversioned := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "t"}, Template: template}
		if _, err := client.Updating(env.Client, podTemplate).Update(ctx, unversioned); err == nil || !strings.Contains(err.Error(), "resourceVersion") {
			t.Errorf("an update without a resourceVersion gave %v", err)
		}
	}, []loop.Watch{loop.Reads(kind.Pod)}, rbac.May(kind.Pod, rbac.Patch))

	after := bed.Pods(t, ns)[0]
	if after.Labels["edited"] != "yes" || !reflect.DeepEqual(after.Spec, before.Spec) || len(after.ManagedFields) < 2 {
		t.Errorf("stored as %+v", after)
	}
	if _, can := reflect.TypeOf(client.For(&client.Client{}, kind.Pod)).MethodByName("Update"); can || reflect.TypeOf(kind.Pod) != reflect.TypeFor[kind.Trimmed[*corev1.Pod]]() {
		t.Error("the types let a trimmed pod be updated")
	}
}

func TestInvariant6LargeCacheCatchesUpWithoutRelisting(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	leases := kind.Lease.Only(kind.Scope{Namespace: ns})
	var traffic testbed.Traffic
	var lag testbed.Lag
	traffic.Disturb(lag.On("leases"))
	conn := dial(t, bed, traffic.Wrap)
	api := client.For(client.New(client.Options{Conn: conn}), leases)
	create := func(i int) error {
		lease := leases.Source().New()
		lease.SetNamespace(ns)
		lease.SetName(fmt.Sprint("l-", i))
		_, err := api.Create(t.Context(), lease.(*coordinationv1.Lease))
		return err
	}
	const many = 1001
	_, err := kit.Each(many, create)
	testbed.Must(t, err)
	store := cache.New(conn).Use(t.Context(), leases.Source())
	testbed.Must(t, store.Filled(t.Context()))
	lists := traffic.Count("list", "leases", ns)

	release := lag.Hold()
	testbed.Must(t, create(many))
	createTemplate(t, bed, ns, "moves-the-version-on")
	time.AfterFunc(200*time.Millisecond, release)
	testbed.Must(t, store.CatchUp(t.Context()))
	testbed.Must(t, testbed.Equal("objects", len(cache.NewView[kind.Object](store).All()), many+1))
	// On a busy machine the bookmark may not come, and listing again is then right; but never a list alone.
	if made := traffic.Count("list", "leases", ns) - lists; made != 1 && made != 1+lists {
		t.Errorf("catching up made %d lists; want the probe, or at worst the probe and %d pages", made, lists)
	}
}

func TestAnExpiredWatchIsListedAgain(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var expire atomic.Bool
	var open atomic.Pointer[io.ReadCloser]
	p := start(t, bed, alone(replicaset.Controller), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Resource != "pods" || r.IsWrite() {
			return send()
		}
		if expire.Load() {
			return testbed.Answer(http.StatusGone, 0), nil
		}
		response, err := send()
		if err == nil && r.Verb == "watch" {
			open.Store(&response.Body)
		}
		return response, err
	}, health.Active)
	createSet(t, bed, ns, 3)
	awaitCounted(t, bed, ns, 3)

	expire.Store(true)
	lists := p.Count("list", "pods", "")
	testbed.Must(t, (*open.Load()).Close())
	testbed.Eventually(t, func() error { return testbed.Equal("asked for a new list", p.Count("list", "pods", "") > lists, true) })
	testbed.Must(t, bed.Client.CoreV1().Pods(ns).Delete(t.Context(), bed.Pods(t, ns)[0].Name, metav1.DeleteOptions{}))
	expire.Store(false)

	testbed.Eventually(t, hasPods(t, bed, ns, 3))
	p.AwaitQuiet(t, ns)
	testbed.Must(t, testbed.Equal("creates", p.Count("create", "pods", ns), 4))
}

func TestTheAPIServerRestarts(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=0")
	ns := bed.Namespace(t)
	p := bed.Run(t, replicaset.Controller)
	p.MayBeRefused = true // A starting API server refuses everyone until it has read the roles.
	createSet(t, bed, ns, 120)
	testbed.Eventually(t, func() error { return testbed.Equal("has begun", p.Count("create", "pods", ns) > 10, true) })
	bed.Crash(t, "kube-apiserver")

	awaitCounted(t, bed, ns, 120)
	p.AwaitQuiet(t, ns)
	testbed.Must(t, errors.Join(hasPods(t, bed, ns, 120)(), testbed.Equal("surplus pods deleted", p.Count("delete", "pods", ns), 0)))
}
