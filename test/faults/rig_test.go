//go:build extended

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/test/faults/checker"
	"github.com/flyball-io/flyball/test/testbed"
)

// rig is a sandbox that rounds share: a hub and two members.
type rig struct {
	hub      *cluster
	clusters map[string]*cluster
	// memberProxies are the addresses at which the members were joined.
	memberProxies []*proxy
	// reference holds the end state of each scenario. It is per rig, since objects bear the UIDs of the hub and the definition.
	reference map[*scenario]checker.EndState
	// round is nil between rounds, when the proxies disturb nothing.
	round atomic.Pointer[round]
	// kept is where the logs of failed rounds go.
	kept string
}

var members = []string{"member-1", "member-2"}

type cluster struct {
	*testbed.Bed
	name string
	// server is the address of the API server to which the proxies pass requests.
	server atomic.Pointer[string]
	// restorer writes as checker.RestoreAgent.
	restorer dynamic.Interface
}

func (c *cluster) address() string { return strings.TrimPrefix(c.REST.Host, "https://") }

// newRig starts the sandbox, joins the members, and has flyball serve the scenarios' definition.
func newRig(t *testing.T, b build, etcdMembers int) *rig {
	hub := testbed.Private(t, fmt.Sprint("--etcd-members=", etcdMembers), "--members=2", "--nodes=2", "--audit",
		"--apiserver-arg=--audit-policy-file="+testbed.Root("test", "faults", "audit-policy.yaml"),
		// Pods then need no account in their namespace.
		"--apiserver-arg=--disable-admission-plugins=ServiceAccount")
	g := &rig{clusters: map[string]*cluster{}}
	for name, bed := range map[string]*testbed.Bed{checker.Hub: hub, "member-1": hub.Member(t, 1), "member-2": hub.Member(t, 2)} {
		c := &cluster{Bed: bed, name: name}
		c.server.Store(new(c.address()))
		g.clusters[name] = c
	}
	g.hub = g.clusters[checker.Hub]
	g.hub.restorer = clientNamed(t, hub.REST, checker.RestoreAgent)
	g.grant(t, b)
	for _, name := range members {
		g.clusters[name].runOwnControllers(t, b)
		g.memberProxies = append(g.memberProxies, g.newProxy(t, g.clusters[name], g.clusters[name].REST))
	}
	if !t.Run("set-up", func(t *testing.T) {
		// The role cannot name a kind that is not served yet.
		g.start(t, b, slice("main", "--controllers=composition,federation-cluster-controller")).awaitReady(t)
		definition, err := os.ReadFile(testbed.Root("test", "faults", "definition.yaml"))
		testbed.Must(t, err)
		hub.Apply(t, "", string(definition))
		for _, m := range g.memberProxies {
			g.hub.command(t, b, "join", m.cluster.name, "--member-kubeconfig", m.kubeconfig)
		}
		hub.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=3m", "resourcegraphdefinitions/site", "clusters.flyball.io/member-1", "clusters.flyball.io/member-2")
		testbed.Eventually(t, func() error {
			_, served := hub.Discover(t).Kind(resourceOf("sites").GroupVersion().WithKind("Site").GroupKind())
			return testbed.Equal("Site is served", served, true)
		})
	}) {
		t.FailNow()
	}
	g.grant(t, b)
	for _, account := range []string{"main", "overlap", "composition"} {
		// That waits for the new rights to be in force.
		list(t, g.account(t, account), "faults", "sites")
	}
	return g
}

// runOwnControllers has a member make pods of its copies.
func (c *cluster) runOwnControllers(t testing.TB, b build) {
	c.Apply(t, "", c.command(t, b, "rbac", "--config", config, "--slice", "member"))
	kubeconfig := testbed.Kubeconfig(t, c.AsAccount(t, "flyball-system", "flyball-member"))
	cmd := testbed.Command(b.path, append(slice("member").args, "--serve", testbed.FreeAddress(t), "--kubeconfig", kubeconfig)...)
	cmd.Dir = c.Dir
	testbed.Background(t, cmd)
}

// command runs flyball as the cluster's administrator.
func (c *cluster) command(t testing.TB, b build, args ...string) string {
	var stderr bytes.Buffer
	cmd := testbed.Command(b.path, append(args, "--kubeconfig", c.Kubeconfig)...)
	cmd.Dir = c.Dir
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("flyball %s: %v\n%s", args[0], err, &stderr)
	}
	return string(out)
}

// grant gives each slice its generated role, for the kinds that are served now.
func (g *rig) grant(t testing.TB, b build) {
	g.hub.Apply(t, "", g.hub.command(t, b, "rbac", "--config", config))
}

// account returns the credentials of a slice, or those of stockAccount.
func (g *rig) account(t testing.TB, name string) *rest.Config {
	if name != stockAccount {
		return g.hub.AsAccount(t, "flyball-system", "flyball-"+name)
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(g.hub.Dir, "kube-controller-manager.kubeconfig"))
	testbed.Must(t, err)
	return config
}

// mayBeRefused excuses a refusal in the set-up, and from an API server that is starting and knows no roles yet.
func (g *rig) mayBeRefused() bool {
	rd := g.round.Load()
	return rd == nil || rd.restarts
}

// keep saves a file that would otherwise go with the sandbox.
func (g *rig) keep(t testing.TB, name string, content []byte) {
	if g.kept == "" {
		var err error
		g.kept, err = os.MkdirTemp("", "flyball-faults-")
		testbed.Must(t, err)
	}
	dir := filepath.Join(g.kept, filepath.Base(t.Name()))
	testbed.Must(t, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, filepath.Base(name)), content, 0o600)))
	t.Logf("kept %s", filepath.Join(dir, filepath.Base(name)))
}

func clientNamed(t testing.TB, as *rest.Config, agent string) dynamic.Interface {
	as = rest.CopyConfig(as)
	as.UserAgent = agent
	client, err := dynamic.NewForConfig(as)
	testbed.Must(t, err)
	return client
}

// list reads resources so that the audit log has their content under the agent's name.
func list(t testing.TB, as *rest.Config, agent string, names ...string) {
	client := clientNamed(t, as, agent)
	for _, name := range names {
		testbed.Eventually(t, func() error {
			_, err := client.Resource(resourceOf(name)).List(t.Context(), metav1.ListOptions{})
			return err
		})
	}
}

// auditFile is the part of one API server's audit log that a round adds.
type auditFile struct {
	cluster, path string
	start, read   int64
}

// followAudit starts after the last whole line.
func followAudit(t testing.TB, cluster, path string) *auditFile {
	f := &auditFile{cluster: cluster, path: path}
	if info, err := os.Stat(path); err == nil {
		const longestLine = 4 << 20
		f.read = max(0, info.Size()-longestLine)
		f.more(t)
	}
	f.start = f.read
	return f
}

// more returns the whole lines that have come since it was last called.
func (f *auditFile) more(t testing.TB) []byte {
	file, err := os.Open(f.path)
	testbed.Must(t, err)
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, f.read, math.MaxInt64-f.read))
	testbed.Must(t, err)
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	f.read += int64(len(data))
	return data
}

func (f *auditFile) String() string { return fmt.Sprintf("%s-%s", f.cluster, filepath.Base(f.path)) }
