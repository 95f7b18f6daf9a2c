//go:build extended

package faults

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	fleetSize  = flag.Int("fleet", 200, "instances in TestStagedRollout")
	bystanders = flag.Int("bystanders", 1, "how many instances beside the canary have flyball killed at their writes in TestStagedRollout")
)

// stagedDefinition takes more fields of the schema, and the image.
const stagedDefinition = `
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: app, annotations: {flyball.io/rollout: "1,25%%,100%%", flyball.io/rollout-timeout: 45s}}
spec:
  schema: {apiVersion: v1alpha1, kind: App, spec: {owner: string, %s}}
  resources:
  - id: app
    readyWhen: ['${app.data.image != "broken"}']
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {image: "%s"}}`

// TestStagedRollout has a small fleet too, because each kill costs a start of flyball.
func TestStagedRollout(t *testing.T) {
	t.Run("large", func(t *testing.T) { breakAndUndo(t, *fleetSize, *bystanders) })
	t.Run("every write", func(t *testing.T) { breakAndUndo(t, smallFleet, smallFleet-1) })
}

// smallFleet is the least number of instances of which each stage adds some.
const smallFleet = 5

// breakAndUndo sends a broken revision to a fleet, and undoes it. flyball is killed after each write to the definition,
// its CRD, a revision, the canary, a bystander or a child of those. The other instances get the same writes as a bystander.
func breakAndUndo(t *testing.T, size, bystanders int) {
	bed := testbed.Private(t, "--nodes=0")
	ns := bed.Namespace(t)
	command := func(args ...string) (string, int) { return runCommand(t, bed, args...) }
	launch := func(kubeconfig string) *testbed.Running {
		return testbed.Background(t, testbed.Command(*subject, "run", "--controllers=composition", "--beside-incumbent=composition",
			"--lease-duration=1m", "--serve=", "--kubeconfig", kubeconfig))
	}
	apps := bed.Dynamic.Resource(schema.GroupVersionResource{Group: "kro.run", Version: "v1alpha1", Resource: "apps"}).Namespace(ns)
	allActive := func() error {
		list, err := apps.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		active := 0
		for i := range list.Items {
			if state, _ := testbed.Fill("{.status.state}", &list.Items[i]); state == "ACTIVE" {
				active++
			}
		}
		return testbed.Equal("active instances", active, size)
	}

	setUp := launch(bed.Kubeconfig)
	bed.Apply(t, "", fmt.Sprintf(stagedDefinition, "", "working"))
	for i := range size {
		bed.Apply(t, ns, fmt.Sprintf("{apiVersion: kro.run/v1alpha1, kind: App, metadata: {name: i%03d}, spec: {}}", i))
	}
	testbed.Within(t, *playTime, allActive)
	setUp.Stop()
	roles, _ := command("rbac", "--controllers=composition", "--slice=graphs")
	bed.Apply(t, "", roles)
	children := watchImages(t, bed, ns)

	k := newKiller(func(r testbed.Request) bool {
		return r.Namespace == "" || (r.Namespace == ns && r.Name <= fmt.Sprintf("i%03d", bystanders))
	})
	kubeconfig := k.before(t, bed.AsAccount(t, "flyball-system", "flyball-graphs"))
	process := launch(kubeconfig)
	// until replaces flyball after each fatal write, until the rollout's status is as wanted.
	until := func(status int, text string) {
		testbed.Within(t, 5**playTime, func() error {
			if k.struck() {
				k.bury(t, bed, process)
				process = launch(kubeconfig)
			}
			if harmed := children.ever("broken"); len(harmed) > 1 {
				t.Fatalf("the broken revision has reached %v", harmed)
			}
			d, err := bed.Dynamic.Resource(convention.Definition.Source().GroupVersionResource).Get(t.Context(), "app", metav1.GetOptions{})
			if err != nil {
				return err
			}
			message, _ := testbed.Fill(`{.status.conditions[?(@.type=="RolledOut")].message}`, d)
			return testbed.Equal("the rollout is at "+message, strings.Contains(message, text) && !k.struck(), true)
		})
		if out, got := command("rollout", "status", "rgd/app", "--watch=false"); got != status {
			t.Fatalf("got the status %d, want %d:\n%s", got, status, out)
		}
	}

	bed.Apply(t, "", fmt.Sprintf(stagedDefinition, `image: string | default="broken"`, "${schema.spec.image}"))
	until(2, "is halted")
	t.Logf("halted after %d kills", len(k.kills()))
	if out, status := command("rollout", "undo", "rgd/app"); status != 0 {
		t.Fatal(out)
	}
	until(0, "revision 3 is rolled out")
	testbed.Must(t, allActive())
	testbed.Eventually(t, func() error { return testbed.Equal("children that work", len(children.now("working")), size) })
	testbed.Must(t, testbed.Equal("the instances that were harmed", fmt.Sprint(children.ever("broken")), "[i000]"))
	kills := k.kills()
	t.Logf("killed after each of %d writes:\n%s", len(kills), strings.Join(kills, "\n"))
	for _, resource := range []string{"customresourcedefinitions", "graphrevisions", "resourcegraphdefinitions", "apps", "configmaps"} {
		if !slices.ContainsFunc(kills, func(kill string) bool { return strings.Contains(kill, " "+resource+"/") }) {
			t.Errorf("flyball was never killed at a write to %s", resource)
		}
	}
}

// images has every image that each child has had, oldest first.
type images struct {
	mu  sync.Mutex
	had map[string][]string
}

func watchImages(t *testing.T, bed *testbed.Bed, namespace string) *images {
	all := &images{had: map[string][]string{}}
	note := func(obj any) {
		all.mu.Lock()
		defer all.mu.Unlock()
		child := obj.(*corev1.ConfigMap)
		all.had[child.Name] = append(all.had[child.Name], child.Data["image"])
	}
	factory := informers.NewSharedInformerFactoryWithOptions(bed.Client, 0, informers.WithNamespace(namespace))
	_, err := factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: note, UpdateFunc: func(_, obj any) { note(obj) },
		DeleteFunc: func(any) { t.Error("a child was deleted") },
	})
	testbed.Must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
	return all
}

func (all *images) ever(image string) []string {
	return all.where(func(had []string) bool { return slices.Contains(had, image) })
}

func (all *images) now(image string) []string {
	return all.where(func(had []string) bool { return had[len(had)-1] == image })
}

func (all *images) where(match func(had []string) bool) (names []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for name, had := range all.had {
		if match(had) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
