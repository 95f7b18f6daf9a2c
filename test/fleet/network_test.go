//go:build extended && linux

package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netns"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// The two ends of the only link between the test's network namespaces.
const (
	hubIP  = "192.0.2.1"
	edgeIP = "192.0.2.2"
)

// network is a network namespace of the test's own.
type network string

func newNetwork(t *testing.T, name string) network {
	n := network(fmt.Sprintf("flyball-%s-%d", name, os.Getpid()))
	execute(t, testbed.Command("ip", "netns", "add", string(n)))
	t.Cleanup(func() { execute(t, testbed.Command("ip", "netns", "delete", string(n))) })
	execute(t, n.command("ip", "link", "set", "lo", "up"))
	return n
}

func execute(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func (n network) command(argv ...string) *exec.Cmd {
	return testbed.Command("ip", append([]string{"netns", "exec", string(n)}, argv...)...)
}

func (n network) flyball(command, kubeconfig string, args ...string) *exec.Cmd {
	return n.command(append([]string{testbed.Root("bin", "flyball"), command, "--kubeconfig", kubeconfig}, args...)...)
}

// inside makes a socket in the namespace.
func inside[S any](n network, open func() (S, error)) (socket S, _ error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := netns.Get()
	if err != nil {
		return socket, err
	}
	defer own.Close()
	target, err := netns.GetFromName(string(n))
	if err != nil {
		return socket, err
	}
	defer target.Close()
	if err := netns.Set(target); err != nil {
		return socket, err
	}
	socket, err = open()
	return socket, cmp.Or(netns.Set(own), err)
}

func (n network) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return inside(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, protocol, address) })
}

// up starts a sandbox in the namespace, and the core controllers for each of its clusters.
func (n network) up(t *testing.T, members int) (beds []*testbed.Bed) {
	dir := t.TempDir()
	sandbox := n.command(testbed.Root("bin", "flyball-sandbox"), "up", "--no-controllers", "--nodes=1", fmt.Sprint("--members=", members), "--dir", dir)
	testbed.Background(t, sandbox).AwaitLog(t, "The sandbox is ready")
	for _, name := range []string{"hub", "member-1"}[:members+1] {
		bed, err := testbed.Open(dir, name)
		testbed.Must(t, err)
		bed.REST.Dial = n.dial
		bed.Client, bed.Dynamic = kubernetes.NewForConfigOrDie(bed.REST), dynamic.NewForConfigOrDie(bed.REST)
		testbed.Background(t, n.flyball("run", bed.Kubeconfig, "--controllers=core", "--unwanted=core", "--slice=core", "--serve=", "--lease-duration=1m")).AwaitWork(t, bed)
		beds = append(beds, bed)
	}
	return beds
}

// TestBehindAFirewall runs the real programs. The hub and the member "direct" share a network. The member "edge" has another,
// which drops every connection that it did not open.
func TestBehindAFirewall(t *testing.T) {
	if _, err := exec.LookPath("nft"); err != nil || os.Geteuid() != 0 {
		t.Fatal("this needs root, and nft from nftables")
	}
	hubNet, edgeNet := newNetwork(t, "hub"), newNetwork(t, "edge")
	execute(t, hubNet.command("ip", "link", "add", "wan", "type", "veth", "peer", "name", "wan", "netns", string(edgeNet)))
	for n, ip := range map[network]string{hubNet: hubIP, edgeNet: edgeIP} {
		execute(t, n.command("ip", "address", "add", ip+"/30", "dev", "wan"))
		execute(t, n.command("ip", "link", "set", "wan", "up"))
	}
	firewall := func(in, out string) {
		execute(t, edgeNet.command("nft", fmt.Sprintf(`flush ruleset; table inet wall {
			chain in { type filter hook input priority 0; iifname "wan" %s; }
			chain out { type filter hook output priority 0; oifname "wan" %s; }
		}`, in, out)))
	}
	onlyOutbound := func() { firewall("ct state != established drop", "accept") }
	checkInbound(t, hubNet, edgeNet, onlyOutbound)

	beds := hubNet.up(t, 1)
	hub, direct, edge := beds[0], beds[1], edgeNet.up(t, 0)[0]
	settings := filepath.Join(t.TempDir(), "flyball.yaml")
	testbed.Must(t, os.WriteFile(settings, []byte(`{apiVersion: flyball.io/v1alpha1, kind: Config, leaseDuration: 15s,
slices: [{name: federation, controllers: [federation], shards: 2}], federation: {probePeriod: 1s, failoverAfter: 10s}}`), 0o600))
	replicas := map[string]*testbed.Running{}
	var gateways []string
	for _, address := range []string{hubIP + ":8443", hubIP + ":8444"} {
		replicas[address] = testbed.Background(t, hubNet.flyball("run", hub.Kubeconfig, "--config", settings, "--serve=", "--gateway-listen", address))
		gateways = append(gateways, address)
	}
	step := func(name string, check func()) {
		t.Helper()
		began := time.Now()
		check()
		t.Logf("%s: %.1f s", name, time.Since(began).Seconds())
	}
	awaitPods := func(bed *testbed.Bed, n int, image string) {
		t.Helper()
		testbed.Eventually(t, func() error { return settled(t, bed, n, image) })
	}
	deploy := func(image string) {
		hub.Apply(t, "shop", fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, %s},
spec: {replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 0}}, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: %q}]}}}}`, optIn, image))
	}

	var agent *testbed.Running
	step("join", func() {
		execute(t, hubNet.flyball("join", hub.Kubeconfig, "direct", "--member-kubeconfig", direct.Kubeconfig, "--account"))
		edge.Apply(t, "", execute(t, hubNet.flyball("join", hub.Kubeconfig, "edge", "--agent", "--gateway", strings.Join(gateways, ","))))
		// No container runs in a sandbox, so the test runs the pod's command line under the pod's account.
		pod := agentDeployment(t, edge).Spec.Template.Spec
		kubeconfig := testbed.Kubeconfig(t, edge.AsAccount(t, member.Namespace, pod.ServiceAccountName))
		agent = testbed.Background(t, edgeNet.flyball(pod.Containers[0].Args[0], kubeconfig, pod.Containers[0].Args[1:]...))
		await(t, hub, member.Cluster, "", "edge", readiness, "ClusterReady")
		await(t, hub, member.Cluster, "", "direct", readiness, "ClusterReady")
	})
	if sockets := execute(t, edgeNet.command("ss", "-Hltunp")); strings.Contains(sockets, fmt.Sprintf("pid=%d,", agent.PID)) || !strings.Contains(sockets, "pid=") {
		t.Errorf("the agent listens, or the list names no process:\n%s", sockets)
	}

	step("rollout", func() {
		hub.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, "+optIn+"}}")
		for _, image := range []string{"app:1", "app:2"} {
			deploy(image)
			awaitPods(edge, 2, image)
			awaitPods(direct, 2, image)
			awaitPods(hub, 4, image)
		}
	})
	listed := execute(t, hubNet.flyball("get", hub.Kubeconfig, "deploy", "-n", "shop", "-o", "name"))
	testbed.Must(t, testbed.Equal("get", words(listed), "direct deployment.apps/web|edge deployment.apps/web"))

	step("the gateway's process is killed, until the agent is at the other", func() {
		holder := read(t, hub, member.Cluster, "", "edge", "{.status.gateway}")
		replicas[holder].Kill()
		delete(replicas, holder)
		for survivor := range replicas {
			await(t, hub, member.Cluster, "", "edge", "{.status.gateway} "+readiness, survivor+" ClusterReady")
		}
	})
	deploy("app:3")
	awaitPods(edge, 2, "app:3")
	awaitPods(direct, 2, "app:3")
	copyUID := web(t, edge).UID

	// Packets vanish, so both ends are left with a connection that looks open.
	firewall("drop", "drop")
	step("partition, until unready", func() { await(t, hub, member.Cluster, "", "edge", readiness, "ClusterNotReachable") })
	step("fail-over", func() { awaitPods(direct, 4, "app:3") })
	deploy("app:4")
	awaitPods(direct, 4, "app:4")
	agent.AwaitLog(t, "the tunnel ended")
	testbed.Must(t, settled(t, edge, 2, "app:3"))

	onlyOutbound()
	step("return, until ready", func() { await(t, hub, member.Cluster, "", "edge", readiness, "ClusterReady") })
	step("return, until it has its share", func() {
		testbed.Eventually(t, func() error {
			// direct is read first, so that a replica on its way to edge is counted twice rather than not at all.
			there, here := web(t, direct).Status.AvailableReplicas, web(t, edge).Status.AvailableReplicas
			if there+here < 4 {
				t.Fatalf("only %d and %d replicas are available", there, here)
			}
			return cmp.Or(settled(t, direct, 2, "app:4"), settled(t, edge, 2, "app:4"))
		})
	})

	process, err := procfs.NewProc(agent.PID)
	testbed.Must(t, err)
	memory, err := process.NewStatus()
	testbed.Must(t, err)
	t.Logf("the agent's memory: %d MiB resident, %d MiB of it not from files", memory.VmRSS>>20, memory.RssAnon>>20)

	step("unjoin, until the agent is refused", func() {
		testbed.Must(t, contains(execute(t, hubNet.flyball("unjoin", hub.Kubeconfig, "edge")), "edge has left", "Still there: Deployment"))
		agent.AwaitLog(t, "no longer is")
	})
	deploy("app:5")
	awaitPods(direct, 4, "app:5")
	testbed.Must(t, settled(t, edge, 2, "app:4"))
	testbed.Must(t, testbed.Equal("the copy's UID", web(t, edge).UID, copyUID))

	f := &fleet{account: member.AccountOf(read(t, hub, kind.Namespace, "", metav1.NamespaceSystem, "{.metadata.uid}"))}
	execute(t, hubNet.flyball("unjoin", hub.Kubeconfig, "direct"))
	testbed.Eventually(t, func() error {
		return testbed.Equal("left by the garbage collector", fmt.Sprint(f.leftIn(t, direct)), "[]")
	})
}

// checkInbound shows that it is the firewall that keeps the hub out.
func checkInbound(t *testing.T, hub, edge network, raise func()) {
	listener, err := inside(edge, func() (net.Listener, error) { return net.Listen("tcp", edgeIP+":0") })
	testbed.Must(t, err)
	defer listener.Close()
	connects := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		conn, err := hub.dial(ctx, "tcp", listener.Addr().String())
		return err == nil && conn.Close() == nil
	}
	testbed.Eventually(t, func() error { return testbed.Equal("a connection before the firewall", connects(), true) })
	raise()
	testbed.Must(t, testbed.Equal("a connection through the firewall", connects(), false))
}

// agentDeployment returns the agent's Deployment once the API server has admitted its pods.
func agentDeployment(t *testing.T, edge *testbed.Bed) (deployment *appsv1.Deployment) {
	testbed.Eventually(t, func() error {
		list, err := edge.Client.AppsV1().Deployments(member.Namespace).List(t.Context(), metav1.ListOptions{})
		testbed.Must(t, err)
		deployment = &list.Items[0]
		return testbed.Equal("the agent's pods", deployment.Status.AvailableReplicas, 2)
	})
	return deployment
}

// web returns an empty Deployment where there is no copy yet.
func web(t *testing.T, bed *testbed.Bed) *appsv1.Deployment {
	deployment, err := bed.Client.AppsV1().Deployments("shop").Get(t.Context(), "web", metav1.GetOptions{})
	testbed.Must(t, client.IgnoreGone(err))
	return deployment
}

// settled checks that the cluster runs n available replicas of the image, and no other.
func settled(t *testing.T, bed *testbed.Bed, n int, image string) error {
	d := web(t, bed)
	if d.Generation == 0 || d.Status.ObservedGeneration != d.Generation {
		return fmt.Errorf("%s has yet to observe its Deployment", bed.Dir)
	}
	got := fmt.Sprint(d.Spec.Template.Spec.Containers[0].Image, []int32{*d.Spec.Replicas, d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas})
	return testbed.Equal("wanted, present, updated and available in "+bed.Dir, got, fmt.Sprint(image, []int{n, n, n, n}))
}
