//go:build extended

// Package fleet measures federation with many members. docs/performance.md has the method and the figures.
package fleet

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	clientcache "k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	members = flag.Int("members", 100, "how many members there are, from 12 to 999")
	apps    = flag.Int("apps", 50, "how many Deployments each holds, with a ConfigMap each")
	idle    = flag.Duration("idle", time.Minute, "how long the requests at rest are counted")
)

// The check that the testbed turns on would be measured too.
func init() { _ = os.Unsetenv(cache.CheckVariable) }

const (
	patience = 15 * time.Minute
	policy   = `
{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: staged}, spec: {rollout: {stages: [
  {clusterSelector: {matchLabels: {wave: canary}}}, {clusterSelector: {matchLabels: {wave: early}}}, {}]}}}`
	application = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: app-%d}, data: {mode: first}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-%[1]d}, spec: {replicas: 2, selector: {matchLabels: {app: app-%[1]d}},
  template: {metadata: {labels: {app: app-%[1]d}}, spec: {containers: [{name: main, image: "app:1", envFrom: [{configMapRef: {name: app-%[1]d}}]}]}}}}`
)

type fleet struct {
	hub     *testbed.Bed
	members []*member
	traffic *testbed.Traffic
	copies  *copies
	process procfs.Proc
}

func TestFleet(t *testing.T) {
	f := newFleet(t)
	f.measure(t, "placing everything", func() {
		f.hub.Apply(t, "flyball-system", policy)
		f.hub.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+hubNamespace+", labels: {flyball.io/federate: all}, annotations: {flyball.io/placement-policy: staged}}}")
		for i := range *apps {
			f.hub.Apply(t, hubNamespace, fmt.Sprintf(application, i))
		}
		f.awaitComplete(t, *apps, "app:1")
	})
	testbed.Within(t, patience, testbed.NoMore(func() []testbed.Request { return f.traffic.Requests(testbed.Request.IsWrite) }))
	f.measure(t, "at rest", func() { time.Sleep(*idle) })
	f.measure(t, "one Deployment through three stages", func() { f.roll(t, 1, "app:2") })
	f.measure(t, "every Deployment through three stages", func() { f.roll(t, *apps, "app:3") })

	// A scale is not staged, so it shows whether the others wait for the member that hangs.
	scale := func(replicas int32, reached int) func() {
		return func() {
			f.patch(t, 0, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
			testbed.Within(t, patience, func() error {
				return testbed.Equal("copies", f.copies.count(func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == replicas }), reached)
			})
		}
	}
	usual := f.measure(t, "a scale reaches every member", scale(3, *members))
	f.members[1].hung.Store(true)
	if took := f.measure(t, "it reaches the others while one hangs", scale(4, *members-1)); took > 2*usual+2*time.Second {
		t.Errorf("a member that hangs delays the others from %v to %v", usual, took)
	}
	f.measure(t, "three stages, of which the second has the member that hangs", func() { f.roll(t, 1, "app:4") })
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{hub: testbed.Private(t, "--members=2", "--nodes=0"), traffic: &testbed.Traffic{}, copies: &copies{byName: map[string]*appsv1.Deployment{}}}
	flyball := func(args ...string) string {
		out, err := testbed.Command(testbed.Root("bin", "flyball"), append(args, "--kubeconfig", f.hub.Kubeconfig)...).Output()
		testbed.Must(t, err)
		return string(out)
	}
	backends := []*testbed.Bed{f.hub.Member(t, 1), f.hub.Member(t, 2)}
	for n := range *members {
		m, wave := newMember(t, n, backends[n%2], f.traffic), "late"
		if n == 0 {
			wave = "canary"
		} else if n < 10 {
			wave = "early"
		}
		flyball("join", m.name, "--member-kubeconfig", m.kubeconfig, "--label", "wave="+wave)
		f.members = append(f.members, m)
	}
	for _, backend := range backends {
		f.copies.run(t, backend)
	}
	f.hub.Apply(t, "", flyball("rbac", "--controllers=federation", "--slice=federation"))
	kubeconfig := testbed.Kubeconfig(t, f.hub.AsAccount(t, "flyball-system", "flyball-federation"))
	running := testbed.Background(t, testbed.Command(testbed.Root("bin", "flyball"), "run", "--controllers=federation", "--lease-duration=1m", "--serve=", "--kubeconfig", kubeconfig))
	f.hub.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=5m", "clusters.flyball.io", "--all")
	var err error
	f.process, err = procfs.NewProc(running.PID)
	testbed.Must(t, err)
	return f
}

// measure logs what a step takes of flyball and of the members.
func (f *fleet) measure(t *testing.T, step string, do func()) time.Duration {
	all := func(testbed.Request) bool { return true }
	before, err := f.process.Stat()
	testbed.Must(t, err)
	began, earlier := time.Now(), len(f.traffic.Requests(all))
	do()
	took, requests := time.Since(began), f.traffic.Requests(all)[earlier:]
	var writes int
	for _, r := range requests {
		if r.IsWrite() {
			writes++
		}
	}
	after, statErr := f.process.Stat()
	status, statusErr := f.process.NewStatus()
	testbed.Must(t, cmp.Or(statErr, statusErr))
	t.Logf("%s: %.1f s, CPU %.1f s, %d requests to members of which %d write, memory %d MB, peak %d MB",
		step, took.Seconds(), after.CPUTime()-before.CPUTime(), len(requests), writes, status.VmRSS/1e6, status.VmHWM/1e6)
	return took
}

func (f *fleet) patch(t *testing.T, app int, patch string) {
	_, err := f.hub.Client.AppsV1().Deployments(hubNamespace).Patch(t.Context(), fmt.Sprint("app-", app), types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	testbed.Must(t, err)
}

// roll gives the first n Deployments the image.
func (f *fleet) roll(t *testing.T, n int, image string) {
	for i := range n {
		f.patch(t, i, fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":%q}]}}}}`, image))
	}
	f.awaitComplete(t, n, image)
}

// awaitComplete waits until every member that answers has the image in n Deployments, and the hub says so.
func (f *fleet) awaitComplete(t *testing.T, n int, image string) {
	has := func(d *appsv1.Deployment) bool { return d.Spec.Template.Spec.Containers[0].Image == image }
	answering := len(f.members)
	if f.members[1].hung.Load() {
		answering--
	}
	testbed.Within(t, patience, func() error { return testbed.Equal("copies with "+image, f.copies.count(has), n*answering) })
	testbed.Within(t, patience, func() error {
		list, err := f.hub.Client.AppsV1().Deployments(hubNamespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		complete := 0
		for i := range list.Items {
			d := &list.Items[i]
			state, _ := stages.Read(d)
			reported := answering < len(f.members) || d.Status.UpdatedReplicas == *d.Spec.Replicas
			if has(d) && state.Phase == stages.Complete && reported {
				complete++
			}
		}
		return testbed.Equal("complete rollouts", complete, n)
	})
}

// copies are the members' Deployments.
type copies struct {
	mu     sync.Mutex
	byName map[string]*appsv1.Deployment
}

func (c *copies) count(match func(*appsv1.Deployment) bool) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.byName {
		if match(d) {
			n++
		}
	}
	return n
}

// run stands in for the members' controllers: it reports each Deployment as rolled out as soon as it changes.
func (c *copies) run(t *testing.T, backend *testbed.Bed) {
	slots := make(chan struct{}, 16)
	var reporting sync.WaitGroup
	changed := func(obj any) {
		d := obj.(*appsv1.Deployment)
		if d.Labels[kinds.HubLabel] == "" || d.Status.ObservedGeneration == d.Generation {
			return
		}
		c.mu.Lock()
		c.byName[d.Namespace+"/"+d.Name] = d
		c.mu.Unlock()
		status := strings.ReplaceAll(`"replicas":N,"updatedReplicas":N,"readyReplicas":N,"availableReplicas":N`, "N", fmt.Sprint(*d.Spec.Replicas))
		patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,%s}}`, d.Generation, status)
		slots <- struct{}{}
		reporting.Go(func() {
			defer func() { <-slots }()
			_, err := backend.Client.AppsV1().Deployments(d.Namespace).Patch(t.Context(), d.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			if err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
	factory := informers.NewSharedInformerFactory(backend.Client, 0)
	_, err := factory.Apps().V1().Deployments().Informer().AddEventHandler(clientcache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }})
	testbed.Must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(func() {
		factory.Shutdown()
		reporting.Wait()
	})
}
