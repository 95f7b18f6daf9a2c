package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestInvariant8ABusyNamespaceLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	busy, quiet := bed.Namespace(t), bed.Namespace(t)
	hang := make(chan struct{})
	var hanging, served atomic.Int32
	// Every sync of the busy namespace asks for ten objects, and none of those requests is answered.
	c := probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		if key.Namespace != busy && key.Namespace != quiet || strings.HasPrefix(key.Name, "made-") {
			return nil
		}
		_, err := kit.Each(10, func(int) error {
			_, err := client.For(env.Client, podTemplate).Create(ctx, &corev1.PodTemplate{
				ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, GenerateName: "made-"}, Template: testbed.Template("x"),
			})
			return err
		})
		if err == nil {
			served.Add(1)
		}
		return err
	}, []loop.Watch{loop.Self(podTemplate)}, rbac.May(podTemplate, rbac.Create))
	for i := range 40 {
		createTemplate(t, bed, busy, fmt.Sprint("t-", i))
	}
	p := start(t, bed, alone(c), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb == "create" && r.Namespace == busy {
			hanging.Add(1)
			<-hang
			return testbed.Answer(http.StatusBadRequest, 0), nil
		}
		return send()
	}, health.Active)
	defer close(hang)
	// The requests prove slow, and then hold neither a place among the quick ones nor a worker.
	testbed.Eventually(t, func() error { return testbed.Equal("more syncs than workers wait", hanging.Load() > 16*10, true) })

	createTemplate(t, bed, quiet, "t")
	renewals := p.Count("update", "leases", "kube-system")
	testbed.Eventually(t, func() error {
		return errors.Join(
			testbed.Equal("syncs served", served.Load(), 1),
			testbed.Equal("the lease was renewed meanwhile", p.Count("update", "leases", "kube-system") > renewals, true))
	})
}

func TestInvariant8RetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var mu sync.Mutex
	var attempts []time.Time
	c := probe(func(ctx context.Context, env *loop.Env, key loop.Key) error {
		if template, ok := loop.Cached(env, templatesOf(ns)).Get(key.Namespace, key.Name); ok {
			return client.For(env.Client, podTemplate).Delete(ctx, template)
		}
		return nil
	}, []loop.Watch{loop.Self(templatesOf(ns))}, rbac.May(podTemplate, rbac.Delete))
	p := start(t, bed, alone(c), func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		mu.Lock()
		if r.Verb == "delete" {
			attempts = append(attempts, time.Now())
		}
		throttle := r.Verb == "delete" && len(attempts) == 1
		mu.Unlock()
		if throttle {
			return testbed.Answer(http.StatusTooManyRequests, 1), nil
		}
		return send()
	}, health.Active)
	createTemplate(t, bed, ns, "t")
	testbed.Eventually(t, func() error {
		return testbed.Equal("deletes done", len(p.Requests(func(r testbed.Request) bool { return r.Verb == "delete" && r.Code == http.StatusOK })), 1)
	})
	mu.Lock()
	defer mu.Unlock()
	if len(attempts) != 2 || attempts[1].Sub(attempts[0]) < time.Second {
		t.Errorf("attempts at %v", attempts)
	}
}

func TestInvariant9FailureStaysLocalAndIsNamed(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	var synced sync.Map
	var secrets atomic.Pointer[loop.Dynamic[kind.Object]]
	hang := make(chan struct{})
	c := probe(func(_ context.Context, env *loop.Env, key loop.Key) error {
		switch key.Name {
		case "panics":
			panic("on purpose")
		case "hangs":
			<-hang
		case "watches":
			secrets.Store(loop.Start(env.Cluster, kind.Secret.Metadata(), func(loop.Change[kind.Object]) {}, nil))
		}
		synced.Store(key.Name, true)
		return nil
	}, []loop.Watch{loop.Self(templatesOf(ns))})
	opts := alone(c)
	opts.StuckAfter = time.Second
	p := start(t, bed, opts, nil, health.Active)
	p.MayPanic, p.MayBeRefused = true, true
	release := sync.OnceFunc(func() { close(hang) })
	defer release()
	get := func(path string) (int, string) {
		recorder := httptest.NewRecorder()
		manager.Routes(p.Engines[0], false).ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return recorder.Code, recorder.Body.String()
	}
	shows := func(path string, code int, texts ...string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			got, body := get(path)
			for _, text := range texts {
				if !strings.Contains(body, text) {
					return fmt.Errorf("%s lacks %q:\n%s", path, text, body[:min(len(body), 2000)])
				}
			}
			return testbed.Equal(path, got, code)
		})
	}

	for _, name := range []string{"panics", "hangs", "watches", "healthy"} {
		createTemplate(t, bed, ns, name)
	}
	testbed.Eventually(t, func() error {
		_, ok := synced.Load("healthy")
		return testbed.Equal("the healthy key is synced", ok, true)
	})
	shows("/readyz?verbose", http.StatusServiceUnavailable, "stuck: the sync of "+ns+"/hangs", ns+"/panics: panic: on purpose", "cannot list and watch secrets")
	shows("/metrics", http.StatusOK, fmt.Sprintf("flyball_degraded{controller=%q} 2", c.Name))
	shows("/healthz", http.StatusOK, "ok")
	shows("/debug/pprof/", http.StatusNotFound)
	release()
	shows("/readyz?verbose", http.StatusOK, "[+]"+c.Name+" active", "degraded")

	// Invariant 11: what may not be listed is unknown, not empty.
	if err := secrets.Load().Err(); !apierrors.IsForbidden(err) {
		t.Errorf("the forbidden watch reports %v", err)
	}
}

func TestAControllerLiesDormantUntilItsKindIsServed(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	gadgets := kind.Metadata(kind.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "engine.example.com", Version: "v1", Resource: "gadgets"}, Kind: "Gadget"})
	var synced atomic.Bool
	c := probe(func(context.Context, *loop.Env, loop.Key) error { synced.Store(true); return nil }, []loop.Watch{loop.Self(gadgets)})
	c.CRDs = func() []*apiextensionsv1.CustomResourceDefinition {
		return []*apiextensionsv1.CustomResourceDefinition{{
			ObjectMeta: metav1.ObjectMeta{Name: "gadgets.engine.example.com"},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: "engine.example.com", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "gadgets", Kind: "Gadget"},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: "v1", Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
				}},
			},
		}}
	}
	p := start(t, bed, alone(c), nil, health.Dormant)
	for range 2 {
		testbed.Must(t, p.Engines[0].InstallCRDs(t.Context()))
	}
	testbed.Must(t, testbed.Equal("installs", p.Count("patch", "customresourcedefinitions", ""), 1))
	p.Await(t, health.Active)
	bed.Apply(t, "", `{apiVersion: engine.example.com/v1, kind: Gadget, metadata: {name: g}}`)
	testbed.Eventually(t, func() error { return testbed.Equal("synced", synced.Load(), true) })

	bed.Kubectl(t, "delete", "crd", "gadgets.engine.example.com")
	p.Await(t, health.Dormant)
}
