// Package engine proves the engine's invariants against a real API server. docs/architecture.md lists them.
package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/test/testbed"
)

// Without nodes nothing but the test and flyball touches a pod.
func TestMain(m *testing.M) { testbed.Main(m, "--nodes=0") }

// podTemplate is a kind that nothing else in a cluster uses.
var podTemplate = kind.Define[corev1.PodTemplate]("podtemplates", kind.Namespaced, kind.Protobuf)

var errCut = errors.New("connection cut by the test")

type syncFunc func(ctx context.Context, key loop.Key) error

func (f syncFunc) Sync(ctx context.Context, key loop.Key) error { return f(ctx, key) }

var probes atomic.Int32

// probe declares a controller with a name of its own, so that tests can run side by side.
func probe(sync func(ctx context.Context, env *loop.Env, key loop.Key) error, watches []loop.Watch, rights ...rbac.Right) loop.Controller {
	return loop.Controller{
		Name: fmt.Sprintf("probe-%d", probes.Add(1)), Family: loop.Flyball, Partition: loop.ByNamespace, Watches: watches, Rights: rights,
		New: func(env *loop.Env) (loop.Syncer, error) {
			return syncFunc(func(ctx context.Context, key loop.Key) error { return sync(ctx, env, key) }), nil
		},
	}
}

func idle(context.Context, *loop.Env, loop.Key) error { return nil }

// templatesOf watches the PodTemplates of one namespace.
func templatesOf(ns string) kind.Whole[*corev1.PodTemplate] {
	return podTemplate.Only(kind.Scope{Namespace: ns})
}

// inSync runs f as the one sync of a controller, and returns when it has.
func inSync(t *testing.T, bed *testbed.Bed, f func(context.Context, *loop.Env), watches []loop.Watch, rights ...rbac.Right) *testbed.Process {
	t.Helper()
	done := make(chan struct{})
	c := probe(func(ctx context.Context, env *loop.Env, _ loop.Key) error {
		defer close(done)
		f(ctx, env)
		return nil
	}, watches, rights...)
	build := c.New
	c.New = func(env *loop.Env) (loop.Syncer, error) {
		env.Wake(loop.Key{Name: "once"})
		return build(env)
	}
	p := bed.Run(t, c)
	<-done
	return p
}

// start runs the slice in a new process whose requests pass the fault, and waits for it to reach the state.
func start(t *testing.T, bed *testbed.Bed, opts loop.Options, fault testbed.Fault, state health.State) *testbed.Process {
	t.Helper()
	p := testbed.NewProcess(t)
	p.Disturb(fault)
	bed.Start(t, p, opts)
	p.Await(t, state)
	return p
}

// dial connects as the administrator, through the wrapper.
func dial(t *testing.T, bed *testbed.Bed, wrap func(http.RoundTripper) http.RoundTripper) *wire.Conn {
	t.Helper()
	config := rest.CopyConfig(bed.REST)
	config.Wrap(wrap)
	conn, err := wire.Dial(config)
	testbed.Must(t, err)
	return conn
}

func alone(c loop.Controller) loop.Options { return loop.Options{Slice: testbed.SliceOf(c)} }

func createTemplate(t *testing.T, bed *testbed.Bed, ns, name string) *corev1.PodTemplate {
	t.Helper()
	created, err := bed.Client.CoreV1().PodTemplates(ns).Create(t.Context(),
		&corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}, Template: testbed.Template("x")}, metav1.CreateOptions{})
	testbed.Must(t, err)
	return created
}

func createSet(t *testing.T, bed *testbed.Bed, ns string, replicas int32) {
	t.Helper()
	_, err := bed.Client.AppsV1().ReplicaSets(ns).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: testbed.Selector("web"), Template: testbed.Template("web")},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
}

func patchSet(t *testing.T, bed *testbed.Bed, ns, patch string) {
	t.Helper()
	_, err := bed.Client.AppsV1().ReplicaSets(ns).Patch(t.Context(), "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testbed.Must(t, err)
}

// awaitCounted waits until the ReplicaSet's status shows its present spec and so many pods.
func awaitCounted(t *testing.T, bed *testbed.Bed, ns string, replicas int32) {
	t.Helper()
	testbed.Eventually(t, func() error {
		rs, err := bed.Client.AppsV1().ReplicaSets(ns).Get(t.Context(), "web", metav1.GetOptions{})
		return errors.Join(err, testbed.Equal("counted", rs.Status.Replicas, replicas), testbed.Equal("generation", rs.Status.ObservedGeneration, rs.Generation))
	})
}

func hasPods(t *testing.T, bed *testbed.Bed, ns string, want int) func() error {
	return func() error { return testbed.Equal("pods", len(bed.Pods(t, ns)), want) }
}

// cut fails the requests that match while on is set, without sending them.
func cut(on *atomic.Bool, match func(testbed.Request) bool) testbed.Fault {
	return func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if on.Load() && match(r) {
			return nil, errCut
		}
		return send()
	}
}
