//go:build extended

package real

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flyball-io/flyball/test/application"
	"github.com/flyball-io/flyball/test/testbed"
)

// TestDrain installs a chart through a hub in two real members, and drains each in turn while a client asks it.
func TestDrain(t *testing.T) {
	const paris, rome = "paris", "rome"
	members, beds := map[string]*cluster{}, map[string]*testbed.Bed{}
	for i, name := range []string{paris, rome} {
		c := start(t, withFlyball, "--no-hello", "--nodes=1")
		members[name], beds[name] = c, c.Bed
		c.Apply(t, "", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk},
			spec: {storageClassName: local, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /var/lib/disk, type: DirectoryOrCreate}}}`)
		c.balance(t, fmt.Sprintf("198.18.%d.1", i+1))
	}
	hub := application.NewHub(t, testbed.Private(t, "--nodes=0"), beds)
	hub.Install(t, "--set=replicas=1,storageClass=local")
	hub.AwaitAddresses(t, paris, rome)
	claim := members[paris].claimUID(t)
	v := visit(t, hub, members)

	v.during(t, "a drain, beside a member that runs it too", []string{rome}, func(t *testing.T) {
		hub.Drain(t, 0, paris)
		members[paris].expectNoTier(t)
	})
	v.during(t, "a drain with nowhere to go", []string{rome}, func(t *testing.T) { hub.Drain(t, 2, rome) })
	v.during(t, "a drain into a member that has to start it", []string{paris}, func(t *testing.T) {
		hub.Flyball(t, 0, "drain", paris, "--undo")
		hub.AwaitAddresses(t, paris)
		hub.Drain(t, 0, rome)
		members[rome].expectNoTier(t)
		testbed.Must(t, testbed.Equal("the claim's UID", members[paris].claimUID(t), claim))
	})
	v.during(t, "the undo", []string{paris, rome}, func(t *testing.T) { hub.Flyball(t, 0, "drain", rome, "--undo") })
}

// repeat calls f, with the pause between, until the test ends.
func repeat(t *testing.T, pause time.Duration, f func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(t.Context(), f, pause) })
	t.Cleanup(running.Wait)
}

// balance stands in for a cloud, by giving the front end's Service the address. kube-proxy does the rest.
func (c *cluster) balance(t *testing.T, address string) {
	services := c.Client.CoreV1().Services(application.Namespace)
	status := fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, address)
	repeat(t, time.Second, func(ctx context.Context) {
		// This fails while the member has no such Service.
		_, _ = services.Patch(ctx, "front", types.MergePatchType, status, metav1.PatchOptions{}, "status")
	})
}

func (c *cluster) claimUID(t *testing.T) types.UID {
	t.Helper()
	claim, err := c.Client.CoreV1().PersistentVolumeClaims(application.Namespace).Get(t.Context(), "data-db-0", metav1.GetOptions{})
	testbed.Must(t, err)
	return claim.UID
}

func (c *cluster) expectNoTier(t *testing.T) {
	t.Helper()
	running := c.Kubectl(t, "get", "pods", "--namespace", application.Namespace, "--selector=tier", "--field-selector=status.phase=Running", "--output=name")
	testbed.Must(t, testbed.Equal("pods that still run", running, ""))
}

// dnsDelay is how long a change of the hub's addresses takes to reach the visitor.
const dnsDelay = 3 * time.Second

// visitor asks each published address in turn, from inside the network that has it. It never tries a request again.
type visitor struct {
	hub     application.Hub
	members map[string]*cluster

	mu sync.Mutex
	// lookups are the hub's addresses over time, from those that are in force.
	lookups  []lookup
	answered map[string]int
	failures []string
}

type lookup struct {
	at        time.Time
	addresses map[string]string
}

func visit(t *testing.T, hub application.Hub, members map[string]*cluster) *visitor {
	v := &visitor{hub: hub, members: members, answered: map[string]int{}}
	repeat(t, 200*time.Millisecond, v.lookUp)
	repeat(t, 100*time.Millisecond, v.askAll)
	return v
}

func (v *visitor) lookUp(ctx context.Context) {
	addresses, err := v.hub.Addresses(ctx)
	if len(addresses) == 0 {
		v.note("the hub", fmt.Errorf("no address is published (error: %w)", err))
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lookups = append(v.lookups, lookup{time.Now(), addresses})
	for len(v.lookups) > 1 && time.Since(v.lookups[1].at) > dnsDelay {
		v.lookups = v.lookups[1:]
	}
}

func (v *visitor) addresses() map[string]string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.lookups) == 0 {
		return nil
	}
	return v.lookups[0].addresses
}

func (v *visitor) askAll(context.Context) {
	for member, address := range v.addresses() {
		out, err := v.members[member].command("exec", "node-1", "--", "busybox", "timeout", "15", "busybox", "wget", "-q", "-O-", "http://"+address+"/cgi-bin/front").CombinedOutput()
		if err == nil {
			err = testbed.Equal("the answer", string(out), "first edition: apples in stock")
		} else {
			err = fmt.Errorf("%w: %s", err, out)
		}
		v.note(member, err)
	}
}

func (v *visitor) note(asked string, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.failures = append(v.failures, fmt.Sprintf("%s %s: %v", time.Now().Format(time.TimeOnly), asked, err))
		return
	}
	v.answered[asked]++
}

func (v *visitor) counts() (answered map[string]int, failures []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.answered), slices.Clone(v.failures)
}

// during runs a step that leaves the application in the members, and goes on until each has answered some more
// requests. No request may fail.
func (v *visitor) during(t *testing.T, name string, members []string, step func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		_, earlier := v.counts()
		step(t)
		v.hub.AwaitAddresses(t, members...)
		before, _ := v.counts()
		eventually(t, func() error {
			answered, failures := v.counts()
			if failures = failures[len(earlier):]; len(failures) > 0 {
				t.Fatalf("%d requests failed:\n%s", len(failures), strings.Join(failures[:min(len(failures), 10)], "\n"))
			}
			if slices.ContainsFunc(members, func(member string) bool { return answered[member] < before[member]+20 }) {
				return fmt.Errorf("the answers so far are %v", answered)
			}
			t.Logf("the answers so far are %v", answered)
			return nil
		})
	})
}
