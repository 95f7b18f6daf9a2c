package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func signalProcess(t *testing.T, bed *testbed.Bed, process string, signal syscall.Signal) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(bed.Dir, process+".pid"))
	testbed.Must(t, err)
	pid, err := strconv.Atoi(string(text))
	testbed.Must(t, err)
	testbed.Must(t, syscall.Kill(pid, signal))
}

// backUpEtcd copies etcd's data. restore puts it back, under a new etcd and a new API server.
func backUpEtcd(t *testing.T, bed *testbed.Bed) (restore func()) {
	data, backup := filepath.Join(bed.Dir, "etcd"), filepath.Join(bed.Dir, "backup")
	signalProcess(t, bed, "etcd", syscall.SIGSTOP)
	err := os.CopyFS(backup, os.DirFS(data))
	signalProcess(t, bed, "etcd", syscall.SIGCONT)
	testbed.Must(t, err)
	return func() {
		signalProcess(t, bed, "kube-apiserver", syscall.SIGSTOP)
		signalProcess(t, bed, "etcd", syscall.SIGSTOP)
		testbed.Must(t, errors.Join(os.Rename(data, data+".lost"), os.Rename(backup, data)))
		signalProcess(t, bed, "etcd", syscall.SIGKILL)
		bed.Crash(t, "kube-apiserver")
	}
}

func createTemplates(t *testing.T, bed *testbed.Bed, ns string, count int) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for range count {
		group.Go(func() error {
			template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}, Template: testbed.Template("x")}
			_, err := bed.Client.CoreV1().PodTemplates(ns).Create(t.Context(), template, metav1.CreateOptions{})
			return err
		})
	}
	testbed.Must(t, group.Wait())
}

// ghostHunter is a controller that keeps writing, and counts its writes by whether its cache held the PodTemplate "ghost".
type ghostHunter struct{ withGhost, without atomic.Int32 }

func (h *ghostHunter) controller(ns string) loop.Controller {
	templates, key := templatesOf(ns), loop.Key{Namespace: ns, Name: "real"}
	c := probe(func(ctx context.Context, env *loop.Env, _ loop.Key) error {
		env.WakeAfter(key, 300*time.Millisecond)
		count := &h.without
		if _, haunted := loop.Cached(env, templates).Get(ns, "ghost"); haunted {
			count = &h.withGhost
		}
		note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "note-"}}
		_, err := client.For(env.Client, kind.ConfigMap).Create(ctx, note)
		if err == nil {
			count.Add(1)
		}
		return nil
	}, []loop.Watch{loop.Reads(templates)}, rbac.May(kind.ConfigMap, rbac.Create))
	build := c.New
	c.New = func(env *loop.Env) (loop.Syncer, error) {
		env.Wake(key)
		return build(env)
	}
	return c
}

func TestNothingActsOnAGhostAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=0")
	ns := bed.Namespace(t)
	// A smaller cache is listed again on any new claim.
	createTemplates(t, bed, ns, 1000)

	var away atomic.Bool
	var watches testbed.Lag
	// The processes' watches never fail, as for one that is frozen, so that only its Lease can tell.
	unnoticed := func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb != "watch" && away.Load() {
			return nil, errCut
		}
		for r.Verb == "watch" && away.Load() && t.Context().Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		return watches.On("podtemplates")(r, send)
	}
	hunters := map[string]*ghostHunter{"a lease that runs out": {}, "a lease that outlasts the restore": {}}
	for name, lease := range map[string]time.Duration{"a lease that runs out": loop.DefaultLease, "a lease that outlasts the restore": 10 * time.Minute} {
		opts := alone(hunters[name].controller(ns))
		opts.Timing = claim.TimingFor(lease)
		// A starting API server refuses everyone until it has read the roles.
		start(t, bed, opts, unnoticed, health.Active).MayBeRefused = true
	}
	// A member cluster has no Lease of flyball's.
	var traffic testbed.Traffic
	traffic.Disturb(cut(&away, func(testbed.Request) bool { return true }))
	member := cache.NewView[*corev1.PodTemplate](cache.New(dial(t, bed, traffic.Wrap)).Use(t.Context(), templatesOf(ns).Source()))
	memberHasGhost := func() bool {
		_, ok := member.Get(ns, "ghost")
		return ok
	}

	restore := backUpEtcd(t, bed)
	createTemplates(t, bed, ns, 100)
	createTemplate(t, bed, ns, "ghost")
	for name, h := range hunters {
		testbed.Eventually(t, func() error { return testbed.Equal(name+" has seen the ghost", h.withGhost.Load() > 10, true) })
	}
	testbed.Eventually(t, func() error { return testbed.Equal("the member's cache has the ghost", memberHasGhost(), true) })
	height := kind.Version(createTemplate(t, bed, ns, "last").ResourceVersion)

	release := watches.Hold()
	defer release()
	away.Store(true)
	back := time.Now().Add(loop.DefaultLease)
	restore()
	for i := 0; kind.Version(createTemplate(t, bed, ns, fmt.Sprint("new-", i)).ResourceVersion) < height+50; i++ {
		createTemplates(t, bed, ns, 50)
	}
	time.Sleep(time.Until(back))
	for _, h := range hunters {
		h.withGhost.Store(0)
		h.without.Store(0)
	}
	away.Store(false)
	release()

	for name, h := range hunters {
		testbed.Within(t, time.Minute, func() error {
			testbed.Must(t, testbed.Equal("writes made on the ghost, with "+name, h.withGhost.Load(), 0))
			return testbed.Equal("work resumed, with "+name, h.without.Load() > 2, true)
		})
	}
	testbed.Within(t, time.Minute, func() error { return testbed.Equal("the member's cache has the ghost", memberHasGhost(), false) })
}
