package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// laxPolicies stores what the Go type cannot hold, as a CRD of another release may.
const laxPolicies = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: placementpolicies.flyball.io},
  spec: {group: flyball.io, scope: Namespaced, names: {plural: placementpolicies, kind: PlacementPolicy},
    versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestAnObjectThatCannotBeDecodedIsNamedAndDelaysOnlyItself(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Apply(t, "", laxPolicies)
	bed.Kubectl(t, "wait", "--for=condition=Established", "crd/placementpolicies.flyball.io")
	put := func(name, spec string) {
		bed.Apply(t, ns, fmt.Sprintf("{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: %s}, spec: %s}", name, spec))
	}
	policies := member.Policy.Only(kind.Scope{Namespace: ns})
	var store atomic.Pointer[cache.Store]
	c := probe(func(_ context.Context, env *loop.Env, _ loop.Key) error {
		store.Store(env.Store(policies))
		return nil
	}, []loop.Watch{loop.Self(policies)})
	awaitCached := func(name string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			_, ok := cache.NewView[kind.Object](store.Load()).Get(ns, name)
			return testbed.Equal(name+" is cached", ok, true)
		})
	}

	put("listed", "42")
	put("sound", "{}")
	p := start(t, bed, alone(c), nil, health.Active)
	p.AwaitProblem(t, "cannot decode "+ns+"/listed")
	awaitCached("sound")

	put("sound", "42")
	put("later", "{}")
	awaitCached("later")
	p.AwaitProblem(t, ns+"/sound")
	// Its last readable version stays, also through a list, so that it is not taken for deleted.
	testbed.Must(t, store.Load().CatchUp(t.Context()))
	awaitCached("sound")
	testbed.Must(t, store.Load().Err())

	put("listed", "{}")
	awaitCached("listed")
	bed.Kubectl(t, "-n", ns, "delete", "placementpolicy", "sound")
	testbed.Eventually(t, func() error { return testbed.Equal("problems", len(p.Reports()[0].Problems), 0) })
}

// plainAPI is an aggregated API that has only whole objects in JSON, and no versions.
type plainAPI struct {
	// items is the list's content. Each value on events is sent on the watch, and an empty one ends that.
	items  atomic.Pointer[string]
	events chan string
}

var reports = kind.Metadata(kind.Resource{
	GroupVersionResource: schema.GroupVersionResource{Group: "scans.example.com", Version: "v1", Resource: "reports"}, Kind: "Report",
})

func report(name, state string) string {
	return fmt.Sprintf(`{"apiVersion":"scans.example.com/v1","kind":"Report","metadata":{"name":%q,"labels":{"state":%q}},"findings":3}`, name, state)
}

func (a *plainAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !strings.HasSuffix(r.Header.Get("Accept"), "application/json"):
		w.WriteHeader(http.StatusNotAcceptable)
	case strings.HasSuffix(r.URL.Path, "/first"):
		_, _ = io.WriteString(w, report("first", "old"))
	case !r.URL.Query().Has("watch"):
		_, _ = fmt.Fprintf(w, `{"apiVersion":"scans.example.com/v1","kind":"ReportList","metadata":{},"items":[%s]}`, *a.items.Load())
	case a.events == nil:
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		for {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-r.Context().Done():
				return
			case event := <-a.events:
				if event == "" {
					return
				}
				_, _ = io.WriteString(w, event)
			}
		}
	}
}

func (a *plainAPI) follow(t *testing.T) (*wire.Conn, *cache.Store) {
	a.items.Store(new(report("first", "old")))
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	conn, err := wire.Dial(&rest.Config{Host: server.URL})
	testbed.Must(t, err)
	return conn, cache.New(conn).Use(t.Context(), reports.Source())
}

func TestAnAPIWithoutMetadataListsOrVersionsIsFollowed(t *testing.T) {
	t.Parallel()
	api := &plainAPI{events: make(chan string)}
	conn, store := api.follow(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	testbed.Must(t, store.Filled(ctx))
	live := client.For(client.New(client.Options{Conn: conn}), reports)
	all, err := live.List(ctx)
	testbed.Must(t, errors.Join(err, testbed.Equal("listed", len(all), 1)))
	_, err = live.Get(ctx, "", "first")
	testbed.Must(t, err)
	await := func(name, want string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			state := "absent"
			if obj, ok := cache.NewView[kind.Object](store).Get("", name); ok {
				state = obj.GetLabels()["state"]
			}
			return errors.Join(store.Err(), testbed.Equal(name, state, want))
		})
	}
	await("first", "old")

	api.events <- `{"type":"ADDED","object":` + report("second", "new") + "}"
	await("second", "new")

	// What changes between two watches shows only in a list.
	time.Sleep(200 * time.Millisecond)
	api.items.Store(new(report("first", "changed")))
	api.events <- ""
	await("first", "changed")
	await("second", "absent")
}

func TestAnAPIThatCannotBeWatchedIsPolledAndSteadilyNamed(t *testing.T) {
	t.Parallel()
	api := new(plainAPI)
	_, store := api.follow(t)
	polled := func() error { return errors.Join(store.Err(), testbed.Equal("polled", store.Polled() != nil, true)) }
	testbed.Eventually(t, polled)
	var changes atomic.Int32
	store.Observe(t.Context(), func() { changes.Add(1) })
	api.items.Store(new(report("second", "new")))
	testbed.Eventually(t, func() error {
		testbed.Must(t, errors.Join(polled(), testbed.Equal("changes of state", changes.Load(), 0)))
		_, cached := cache.NewView[kind.Object](store).Get("", "second")
		return testbed.Equal("the new object is cached", cached, true)
	})
}
