//go:build extended

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/internal/federation/stages"
	"github.com/flyball-io/flyball/test/testbed"
)

const (
	stagedNamespace = "shop"
	stagedPolicy    = `
{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: staged}, spec: {rollout: {progressDeadline: 30s, stages: [
  {clusterSelector: {matchLabels: {wave: "1"}}}, {clusterSelector: {matchLabels: {wave: "2"}}}]}}}`
	// minReadySeconds leaves the test time to fail a pod that has bad settings.
	stagedApplication = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: good}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, minReadySeconds: 4, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {nodeName: node-1, containers: [{name: web, image: "web:1", envFrom: [{configMapRef: {name: settings}}]}]}}}}`
)

// TestStagedMembers sends a bad image and then bad settings to three members in stages, undoes each, and ends with a good
// image. flyball is killed after each of its writes, to the hub or to a member.
func TestStagedMembers(t *testing.T) {
	hub := testbed.Private(t, "--members=3", "--nodes=1")
	must := func(args ...string) string {
		out, status := runCommand(t, hub, args...)
		if status != 0 {
			t.Fatalf("flyball %v: %s", args, out)
		}
		return out
	}
	k := newKiller(func(r testbed.Request) bool { return r.Namespace == stagedNamespace })
	harm := &harmed{members: sets.New[string]()}
	var members []*testbed.Bed
	for i := 1; i <= 3; i++ {
		m, name := hub.Member(t, i), fmt.Sprint("member-", i)
		members = append(members, m)
		testbed.Background(t, testbed.Command(*subject, "run", "--controllers=deployment,replicaset,serviceaccount", "--beside-incumbent=core", "--serve=", "--kubeconfig", m.Kubeconfig))
		must("join", name, "--member-kubeconfig", k.before(t, m.REST), "--label", fmt.Sprint("wave=", i))
		harm.watch(t, name, m)
	}
	hub.Apply(t, "", must("rbac", "--controllers=federation", "--slice=federation"))
	kubeconfig := k.before(t, hub.AsAccount(t, "flyball-system", "flyball-federation"))
	launch := func() *testbed.Running {
		return testbed.Background(t, testbed.Command(*subject, "run", "--controllers=federation", "--lease-duration=1m", "--serve=", "--kubeconfig", kubeconfig))
	}
	process := launch()
	// until replaces flyball after each fatal write, until the revision is in the phase.
	until := func(revision int64, phase stages.Phase) {
		testbed.Within(t, 2**playTime, func() error {
			if k.struck() {
				k.bury(t, hub, process)
				process = launch()
			}
			web, err := hub.Client.AppsV1().Deployments(stagedNamespace).Get(t.Context(), "web", metav1.GetOptions{})
			if err != nil {
				return err
			}
			state, staged := stages.Read(web)
			there := staged && state.Target().Number == revision && state.Phase == phase && web.Status.AvailableReplicas == 2
			return testbed.Equal("the rollout is at "+state.String(), there && !k.struck(), true)
		})
	}
	allHave := func(want string) {
		for _, m := range members {
			got := m.Kubectl(t, "get", "-n", stagedNamespace, "deployment/web", "configmap/settings", "-o", "jsonpath={..image} {..data.mode}")
			testbed.Must(t, testbed.Equal("a member's image and settings", got, want))
		}
	}

	hub.Apply(t, "flyball-system", stagedPolicy)
	hub.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {flyball.io/federate: all}, annotations: {flyball.io/placement-policy: staged}}}")
	hub.Apply(t, stagedNamespace, stagedApplication)
	until(1, stages.Complete)
	for i, edit := range [][]string{{"set", "image", "deployment/web", "web=web:404"}, {"patch", "configmap/settings", "-p", `{"data":{"mode":"bad"}}`}} {
		hub.Kubectl(t, append(edit, "-n", stagedNamespace)...)
		until(int64(2*i+2), stages.Halted)
		must("rollout", "undo", "deployment/web", "-n", stagedNamespace)
		until(int64(2*i+3), stages.Complete)
		allHave("web:1 good")
		testbed.Must(t, testbed.Equal("the members that were harmed", harm.take(), "member-1"))
	}
	hub.Kubectl(t, "set", "image", "deployment/web", "web=web:2", "-n", stagedNamespace)
	until(6, stages.Complete)
	allHave("web:2 good")
	kills := k.kills()
	t.Logf("killed after each of %d writes", len(kills))
	for _, resource := range []string{"controllerrevisions", "deployments", "configmaps"} {
		if !slices.ContainsFunc(kills, func(kill string) bool { return strings.Contains(kill, " "+resource+"/") }) {
			t.Errorf("flyball was never killed at a write to %s", resource)
		}
	}
}

// harmed has the members that have held a bad image or bad settings.
type harmed struct {
	mu      sync.Mutex
	members sets.Set[string]
}

// take returns them, and starts afresh.
func (h *harmed) take() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer clear(h.members)
	return strings.Join(sets.List(h.members), " ")
}

// watch follows a member. It also plays the application, whose pods fail if they start with bad settings.
func (h *harmed) watch(t *testing.T, name string, m *testbed.Bed) {
	note := func(obj any) {
		var bad bool
		switch obj := obj.(type) {
		case *appsv1.Deployment:
			bad = obj.Spec.Template.Spec.Containers[0].Image == "web:404"
		case *corev1.ConfigMap:
			bad = obj.Data["mode"] == "bad"
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if bad {
			h.members.Insert(name)
		}
	}
	start := func(obj any) {
		settings, err := m.Client.CoreV1().ConfigMaps(stagedNamespace).Get(t.Context(), "settings", metav1.GetOptions{})
		if err == nil && settings.Data["mode"] == "bad" {
			unready := []byte(`{"metadata":{"annotations":{"sandbox.flyball.io/state":"unready"}}}`)
			_, _ = m.Client.CoreV1().Pods(stagedNamespace).Patch(t.Context(), obj.(*corev1.Pod).Name, types.MergePatchType, unready, metav1.PatchOptions{}) // It may be gone.
		}
	}
	factory := informers.NewSharedInformerFactoryWithOptions(m.Client, 0, informers.WithNamespace(stagedNamespace))
	changes := cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, obj any) { note(obj) }}
	_, deploymentsErr := factory.Apps().V1().Deployments().Informer().AddEventHandler(changes)
	_, settingsErr := factory.Core().V1().ConfigMaps().Informer().AddEventHandler(changes)
	_, podsErr := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: start})
	testbed.Must(t, cmp.Or(deploymentsErr, settingsErr, podsErr))
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
}
