package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestInvariant1TheRoleIsExactlyTheDeclaration(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	template := createTemplate(t, bed, ns, "t")
	watches, patch := []loop.Watch{loop.Reads(podTemplate)}, rbac.May(podTemplate, rbac.Patch)
	p := inSync(t, bed, func(ctx context.Context, env *loop.Env) {
		api := client.For(env.Client, podTemplate)
		if _, err := api.Patch(ctx, template, types.MergePatchType, []byte(`{}`)); err != nil {
			t.Errorf("the declared patch: %v", err)
		}
		if err := api.Delete(ctx, template); !apierrors.IsForbidden(err) {
			t.Errorf("the undeclared delete gave %v", err)
		}
	}, watches, patch)
	p.MayBeRefused = true

	opts := alone(probe(idle, watches, patch, rbac.May(kind.Deployment, rbac.Update).Sub("status")))
	opts.REST = p.Engines[0].REST
	_, err := manager.Process{Options: opts, Remedy: "the remedy"}.Prepare(t.Context())
	testbed.Must(t, testbed.Equal("error at start", fmt.Sprint(err), "missing permission to update deployments.apps/status; the remedy"))
}

func TestInvariant4AKeyWaitsForItsOwnWrites(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var lag testbed.Lag
	p := start(t, bed, alone(replicaset.Controller), lag.On("pods"), health.Active)
	p.AwaitPause(t, "")
	// behind lets the controller act once, and then prods it while its pod watch shows nothing.
	behind := func(act func(), verb string, requests, pods int) {
		t.Helper()
		release := lag.Hold()
		defer release()
		act()
		testbed.Eventually(t, hasPods(t, bed, ns, pods))
		prods := 0
		testbed.Consistently(t, time.Second, func() error {
			prods++
			patchSet(t, bed, ns, fmt.Sprintf(`{"metadata":{"labels":{"prod":"%s-%d"}}}`, verb, prods))
			return testbed.Equal(verb+"s", p.Count(verb, "pods", ns), requests)
		})
		release()
		awaitCounted(t, bed, ns, int32(pods))
	}
	behind(func() { createSet(t, bed, ns, 4) }, "create", 4, 4)
	behind(func() { patchSet(t, bed, ns, `{"spec":{"replicas":1}}`) }, "delete", 3, 1)
}

func TestInvariant4TheLastFinalizerCountsAsADelete(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Apply(t, ns, `{apiVersion: v1, kind: PodTemplate, metadata: {name: t, finalizers: [example.com/hold]}, template: {spec: {containers: [{name: c, image: i}]}}}`)
	testbed.Must(t, bed.Client.CoreV1().PodTemplates(ns).Delete(t.Context(), "t", metav1.DeleteOptions{}))

	var lag testbed.Lag
	release := lag.Hold()
	defer release()
	var sawGone atomic.Bool
	c := probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		template, ok := loop.Cached(env, templatesOf(ns)).Get(key.Namespace, key.Name)
		if sawGone.Store(!ok); !ok {
			return nil
		}
		env.Wake(key)
		_, err := client.For(env.Client, podTemplate).Merge(ctx, template, func(t *corev1.PodTemplate) { t.Finalizers = nil })
		return err
	}, []loop.Watch{loop.Self(templatesOf(ns))}, rbac.May(podTemplate, rbac.Patch))
	p := start(t, bed, alone(c), lag.On("podtemplates"), health.Active)
	patchedOnce := func() error { return testbed.Equal("patches", p.Count("patch", "podtemplates", ns), 1) }
	testbed.Eventually(t, patchedOnce)
	testbed.Consistently(t, time.Second, patchedOnce)
	release()
	testbed.Eventually(t, func() error { return testbed.Equal("synced again", sawGone.Load(), true) })
}

func TestInvariant4AWriteOutsideTheWatchHoldsNothing(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var syncs atomic.Int32
	watched := podTemplate.Only(kind.Scope{Namespace: ns, Labels: "watched"})
	c := probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		if syncs.Add(1) < 20 {
			env.Wake(key)
		}
		_, err := client.For(env.Client, podTemplate).Create(ctx, &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "unwatched-"}, Template: testbed.Template("x"),
		})
		return err
	}, []loop.Watch{loop.Self(watched)}, rbac.May(podTemplate, rbac.Create))
	bed.Run(t, c)
	bed.Apply(t, ns, `{apiVersion: v1, kind: PodTemplate, metadata: {name: t, labels: {watched: "1"}}, template: {spec: {containers: [{name: c, image: i}]}}}`)
	testbed.Eventually(t, func() error { return testbed.Equal("syncs", syncs.Load(), 20) })
}

func TestInvariant5ACreateHappensOnce(t *testing.T) {
	bed := testbed.Shared(t)
	type send = func() (*http.Response, error)
	lose := func(send send) {
		if response, err := send(); err == nil {
			_ = response.Body.Close()
		}
	}
	faults := map[string]func(attempt int32, send send) (*http.Response, error){
		"every other answer is lost": func(attempt int32, send send) (*http.Response, error) {
			if attempt%2 == 0 {
				return send()
			}
			lose(send)
			return nil, errCut
		},
		"a success is answered with 500 and Retry-After": func(attempt int32, send send) (*http.Response, error) {
			if attempt > 1 {
				return send()
			}
			lose(send)
			return testbed.Answer(http.StatusInternalServerError, 1), nil
		},
		"answers are lost for longer than one sync tries": func(attempt int32, send send) (*http.Response, error) {
			if attempt > 7 {
				return send()
			}
			lose(send)
			return nil, errCut
		},
	}
	p := bed.Run(t, replicaset.Controller)
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			ns := bed.Namespace(t)
			var attempts atomic.Int32
			p.Disturb(func(r testbed.Request, send send) (*http.Response, error) {
				if r.Verb == "create" && r.Resource == "pods" {
					return fault(attempts.Add(1), send)
				}
				return send()
			})
			createSet(t, bed, ns, 4)
			awaitCounted(t, bed, ns, 4)
			made := p.Requests(func(r testbed.Request) bool {
				return r.Namespace == ns && r.Resource == "pods" && r.Code == http.StatusCreated
			})
			testbed.Must(t, testbed.Equal("pods ever created", len(made), 4))
		})
	}
}

func TestInvariant5AnUnansweredNameOutlivesItsSync(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var traffic testbed.Traffic
	var down atomic.Bool
	traffic.Disturb(func(_ testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err == nil && down.Load() {
			return nil, errors.Join(errCut, response.Body.Close())
		}
		return response, err
	})
	conn := dial(t, bed, traffic.Wrap)
	template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "late-"}, Template: testbed.Template("x")}
	api := client.For(client.New(client.Options{Conn: conn}), podTemplate)
	var ledger client.Ledger

	down.Store(true)
	if _, err := api.Create(ledger.Open(t.Context()), template); !errors.Is(err, errCut) || ledger.Settled() {
		t.Fatalf("got %v; settled: %v", err, ledger.Settled())
	}
	down.Store(false)
	_, err := api.Create(ledger.Open(t.Context()), template)
	testbed.Must(t, errors.Join(err, testbed.Equal("settled", ledger.Settled(), true)))
	stored, err := bed.Client.CoreV1().PodTemplates(ns).List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, errors.Join(err, testbed.Equal("objects made by two syncs", len(stored.Items), 1)))
}

func TestInvariant7ASettledObjectCostsNothing(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	first := bed.Run(t, replicaset.Controller)
	createSet(t, bed, ns, 2)
	awaitCounted(t, bed, ns, 2)
	first.AwaitPause(t, "")
	first.Stop()

	p := bed.Run(t, replicaset.Controller)
	p.AwaitQuiet(t, "")
	if work := p.Requests(func(r testbed.Request) bool {
		return r.Resource != "leases" && (r.IsWrite() || r.Verb == "get" && r.Resource != "")
	}); len(work) > 0 {
		t.Errorf("a restart cost %+v", work)
	}
	work := func() int { return len(p.Requests(func(r testbed.Request) bool { return !r.IsUpkeep() })) }
	requests, log, renewals, since := work(), p.Log(), p.Count("update", "leases", "kube-system"), time.Now()
	testbed.Consistently(t, 2500*time.Millisecond, func() error {
		return errors.Join(testbed.Equal("requests", work(), requests), testbed.Equal("log", p.Log(), log))
	})
	if made, most := p.Count("update", "leases", "kube-system")-renewals, int(time.Since(since)/p.Engines[0].Timing.Period)+1; made > most {
		t.Errorf("%d renewals, want at most %d", made, most)
	}
}

func TestInvariant10EveryWriteChecksTheClaim(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	template := createTemplate(t, bed, ns, "t")
	var traffic testbed.Traffic
	conn := dial(t, bed, traffic.Wrap)

	everyWrite := func(c *client.Client) []error {
		ctx, api := t.Context(), client.Updating(c, templatesOf(ns))
		only := func(_ *corev1.PodTemplate, err error) error { return err }
		label := func(t *corev1.PodTemplate) { t.Labels = map[string]string{"a": "b"} }
		return []error{
			only(api.Create(ctx, template)), only(api.Update(ctx, template)), only(api.UpdateStatus(ctx, template)),
			only(api.Patch(ctx, template, types.MergePatchType, []byte("{}"))), only(api.Apply(ctx, template, "m", []byte("{}"))),
			only(api.Edit(ctx, template, label)), only(api.Merge(ctx, template, label)), api.Delete(ctx, template), api.DeletePage(ctx, 1, ""),
			c.Effect(ctx, "change", "a DNS name", func(context.Context) error { return errors.New("the effect ran") }),
		}
	}
	for i, err := range everyWrite(client.New(client.Options{Conn: conn, Deadline: time.Now})) {
		if !errors.Is(err, client.ErrFenced) {
			t.Errorf("write %d past the deadline gave %v", i, err)
		}
	}
	recorded := 0
	errs := everyWrite(client.New(client.Options{Conn: conn, Record: func(context.Context, client.Write) { recorded++ }}))
	testbed.Must(t, errors.Join(errors.Join(errs...), testbed.Equal("recorded", recorded, len(errs))))
	testbed.Must(t, testbed.Equal("requests sent", len(traffic.Requests(func(testbed.Request) bool { return true })), 0))

	// A request carries the deadline, and one that does not fit it gets a second, longer chance.
	var mu sync.Mutex
	var timeouts []string
	conn = dial(t, bed, func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if timeouts = append(timeouts, r.URL.Query().Get("timeout")); len(timeouts) == 1 {
				<-r.Context().Done()
			}
			return next.RoundTrip(r)
		})
	})
	c := client.New(client.Options{Conn: conn, Deadline: func() time.Time { return time.Now().Add(900 * time.Millisecond) }})
	testbed.Must(t, client.For(c, podTemplate).Delete(t.Context(), template))
	if len(timeouts) != 2 || !strings.HasSuffix(timeouts[0], "ms") || timeouts[1] != "1m0s" {
		t.Errorf("timeouts sent: %q", timeouts)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestInvariant10ADryPassSendsNothing(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	createSet(t, bed, ns, 3)
	var traffic testbed.Traffic
	opts := alone(replicaset.Controller)
	opts.REST = bed.Grant(t, opts.Needs())
	opts.REST.Wrap(traffic.Wrap)
	engine, err := loop.New(t.Context(), opts)
	testbed.Must(t, err)
	forecasts, err := engine.Check(t.Context())
	testbed.Must(t, err)
	creates := 0
	for _, w := range forecasts[0].Writes {
		if w.Namespace == ns && w.Verb == "create" && w.Resource.Kind == "Pod" {
			creates++
		}
	}
	testbed.Must(t, errors.Join(testbed.Equal("creates forecast", creates, 3), testbed.Equal("writes sent", len(traffic.Requests(testbed.Request.IsWrite)), 0)))
	testbed.Must(t, bed.Client.AppsV1().ReplicaSets(ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
}

func TestInvariant11ADeleteNeverHitsANamesake(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	old := createTemplate(t, bed, ns, "t")
	testbed.Must(t, bed.Client.CoreV1().PodTemplates(ns).Delete(t.Context(), "t", metav1.DeleteOptions{}))
	createTemplate(t, bed, ns, "t")
	inSync(t, bed, func(ctx context.Context, env *loop.Env) {
		api := client.For(env.Client, podTemplate)
		if err := api.Delete(ctx, old); !apierrors.IsConflict(err) {
			t.Errorf("deleting the old object gave %v", err)
		}
		if old.UID = ""; api.Delete(ctx, old) == nil {
			t.Error("a delete without a UID was accepted")
		}
	}, nil, rbac.May(podTemplate, rbac.Delete))
	_, err := bed.Client.CoreV1().PodTemplates(ns).Get(t.Context(), "t", metav1.GetOptions{})
	testbed.Must(t, err)
}
