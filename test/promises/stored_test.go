package promises

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	record  = flag.String("record", "", "write what this build stores to stored/NAME.jsonl")
	flyball = testbed.Root("bin", "flyball")
)

func newClusters(t *testing.T) (hub, member1 *testbed.Bed) {
	hub = testbed.Private(t, "--members=1", "--nodes=1")
	for _, crd := range member.CRDs() {
		hub.ApplyObject(t, "", crd)
	}
	hub.Kubectl(t, "wait", "--for=condition=Established", "--timeout=90s", "crd", "--all")
	return hub, hub.Member(t, 1)
}

func run(t *testing.T, bed *testbed.Bed, flags ...string) *testbed.Running {
	return testbed.Background(t, testbed.Command(flyball, append([]string{"run", "--serve=", "--kubeconfig", bed.Kubeconfig}, flags...)...))
}

// federate starts everything on the hub, and the core controllers in the member.
func federate(t *testing.T, hub, member1 *testbed.Bed) {
	if out, err := testbed.Command(flyball, "join", "member-1", "--kubeconfig", hub.Kubeconfig, "--member-kubeconfig", member1.Kubeconfig).CombinedOutput(); err != nil {
		t.Fatalf("join: %v: %s", err, out)
	}
	provider := filepath.Join(hub.Dir, "coredns.conf")
	testbed.Must(t, os.WriteFile(provider, fmt.Appendf(nil, "[Global]\netcd-endpoints = %s\nzones = example.test.\n", etcdAddress(t, hub)), 0o600))
	inMember := run(t, member1, "--controllers=core")
	run(t, hub, "--dns-provider=coredns", "--dns-provider-config", provider, "--federation-name=stored", "--zone-name=example.test.").AwaitWork(t, hub)
	inMember.AwaitWork(t, member1)
}

// TestStored gives this build what each release stored. It must leave all as it is, and then delete all on request.
func TestStored(t *testing.T) {
	if *record != "" {
		t.Run("record", recordScene)
	}
	files, err := filepath.Glob("stored/*.jsonl")
	if len(files) == 0 {
		t.Fatal("nothing is stored", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			testbed.Must(t, err)
			var stored []entry
			for line := range bytes.Lines(text) {
				var e entry
				testbed.Must(t, json.Unmarshal(line, &e))
				stored = append(stored, e)
			}
			hub, member1 := newClusters(t)
			restore(t, stored, hub, member1)
			federate(t, hub, member1)
			hub.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=90s", "clusters.flyball.io/member-1")
			testbed.Consistently(t, 3*time.Second, func() error {
				return testbed.Equal("changes (-stored +now)", cmp.Diff(lasting(t, stored), lasting(t, dump(t, hub, member1))), "")
			})

			// Only a build that knows the finalizers, the copies and the records for its own can do this.
			hub.Kubectl(t, "delete", "--wait=false", "namespace/shop")
			testbed.Eventually(t, func() error {
				left := slices.DeleteFunc(slices.Collect(maps.Keys(lasting(t, dump(t, hub, member1)))), func(key string) bool { return !strings.Contains(key, "/shop") })
				return testbed.Equal("left", strings.Join(left, ", "), "")
			})
		})
	}
}

// lasting returns the entries without what a new cluster or process changes in any case.
func lasting(t *testing.T, entries []entry) map[string]map[string]any {
	all := map[string]map[string]any{}
	for _, e := range entries {
		if strings.Contains(e.Key, "/leases/") || strings.Contains(e.Key, "/clusters/") {
			continue
		}
		var value map[string]any
		testbed.Must(t, json.Unmarshal(e.Value, &value))
		delete(value, "status")
		if metadata, ok := value["metadata"].(map[string]any); ok {
			delete(metadata, "managedFields")
		}
		all[e.Cluster+e.Key] = value
	}
	return all
}

func recordScene(t *testing.T) {
	hub, member1 := newClusters(t)
	federate(t, hub, member1)
	for _, file := range []string{testbed.Root("examples", "tour", "definition.yaml"), testbed.Root("examples", "tour", "shop.yaml"), "scene.yaml"} {
		text, err := os.ReadFile(file)
		testbed.Must(t, err)
		hub.Apply(t, "shop", string(text))
	}
	hub.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=90s", "-n", "shop", "globalapp/web")
	var entries []entry
	testbed.Eventually(t, func() error {
		before := lasting(t, dump(t, hub, member1))
		time.Sleep(5 * time.Second)
		entries = dump(t, hub, member1)
		return testbed.Equal("changes", cmp.Diff(before, lasting(t, entries)), "")
	})
	var text bytes.Buffer
	for _, e := range entries {
		testbed.Must(t, json.NewEncoder(&text).Encode(e))
	}
	testbed.Must(t, os.WriteFile("stored/"+*record+".jsonl", text.Bytes(), 0o644))
}
