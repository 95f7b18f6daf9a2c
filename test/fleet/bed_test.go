// Package fleet tests the ways to join a member, and the commands that ask all members.
package fleet

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/gateway"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// tokenCap is the longest that these API servers let a token last.
const tokenCap = 2 * time.Hour

func TestMain(m *testing.M) {
	testbed.Main(m, "--members=2", "--nodes=0", "--apiserver-arg=--service-account-max-token-expiration="+tokenCap.String())
}

// fleet is a hub with the members "cloud", which joins with an account, and "edge", which has an agent.
// No controller runs in them. Each of the hub's controllers is a process of its own, under its own role.
type fleet struct {
	hub, cloud, edge *testbed.Bed
	account          member.Account
	// gateways are the addresses of the first gateway and of its standby.
	gateways                  []string
	probes, propagation, gate *testbed.Process
	// agent is the one that runs in edge.
	agent *runningAgent
	// plugin has a line for each run of the exec plugin in cloudKubeconfig.
	plugin, cloudKubeconfig string
}

func controller(t *testing.T, name string, gate gateway.Settings) loop.Controller {
	t.Helper()
	var cfg config.Config
	cfg.Federation = config.FederationSettings{
		ProbePeriod: metav1.Duration{Duration: 300 * time.Millisecond}, ProbeTimeout: metav1.Duration{Duration: time.Minute}, Gateway: gate,
	}
	c, err := manager.Find(manager.Catalog(&cfg), name)
	testbed.Must(t, err)
	return c
}

func newFleet(t *testing.T) *fleet {
	hub := testbed.Shared(t)
	f := &fleet{hub: hub, cloud: hub.Member(t, 1), edge: hub.Member(t, 2), gateways: []string{testbed.FreeAddress(t), testbed.FreeAddress(t)}}
	f.account = member.AccountOf(read(t, hub, kind.Namespace, "", metav1.NamespaceSystem, "{.metadata.uid}"))
	for _, crd := range member.CRDs() {
		hub.ApplyObject(t, "", crd)
	}
	testbed.Eventually(t, func() error {
		served := hub.Discover(t)
		return testbed.Equal("CRDs served", served.Serves(member.Cluster.Source().Resource) && served.Serves(member.Policy.Source().Resource), true)
	})
	f.probes = hub.Run(t, controller(t, "federation-cluster-controller", gateway.Settings{}))
	f.gate = hub.Run(t, controller(t, "gateway", gateway.Settings{Listen: f.gateways[0]}))
	f.propagation = testbed.NewProcess(t)
	for range 2 {
		slice := testbed.SliceOf(controller(t, "federation-propagation-controller", gateway.Settings{}))
		slice.Shards = 2
		hub.Start(t, f.propagation, loop.Options{Slice: slice})
	}
	return f
}

// text is a buffer that a running command and the test can share.
type text struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *text) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *text) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (b *text) await(t *testing.T, want string) {
	t.Helper()
	testbed.Eventually(t, func() error { return contains(b.String(), want) })
}

func contains(text string, wants ...string) error {
	for _, want := range wants {
		if !strings.Contains(text, want) {
			return fmt.Errorf("no %q in:\n%s", want, text)
		}
	}
	return nil
}

// run is one of a command.
type run struct {
	out, err text
	status   int
	ended    chan struct{}
	cancel   func()
}

// start runs flyball in the test. It is given the hub, unless the arguments have a kubeconfig.
func (f *fleet) start(t *testing.T, args ...string) *run {
	ctx, cancel := context.WithCancel(t.Context())
	r := &run{ended: make(chan struct{}), cancel: cancel}
	argv := append([]string{"flyball", args[0], "--kubeconfig", f.hub.Kubeconfig}, args[1:]...)
	go func() {
		defer close(r.ended)
		r.status = cli.Execute(ctx, argv, nil, &r.out, &r.err)
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

func (f *fleet) run(t *testing.T, args ...string) *run {
	r := f.start(t, args...)
	<-r.ended
	return r
}

// must returns the output of a command that has to succeed.
func (f *fleet) must(t *testing.T, args ...string) string {
	t.Helper()
	r := f.run(t, args...)
	if r.status != 0 {
		t.Fatalf("flyball %s: %s", strings.Join(args, " "), &r.err)
	}
	return r.out.String()
}

// fails runs a command that has to fail and say why.
func (f *fleet) fails(t *testing.T, want string, args ...string) *run {
	t.Helper()
	r := f.run(t, args...)
	if err := contains(r.err.String(), want); err != nil || r.status == 0 {
		t.Errorf("flyball %s: status %d, %v", strings.Join(args, " "), r.status, err)
	}
	return r
}

const gone = "<gone>"

// read evaluates a JSONPath template on an object.
func read(t *testing.T, bed *testbed.Bed, k kind.Any, namespace, name, template string) string {
	t.Helper()
	obj, err := bed.Dynamic.Resource(k.Source().GroupVersionResource).Namespace(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return gone
	}
	testbed.Must(t, err)
	text, err := testbed.Fill(template, obj)
	testbed.Must(t, err)
	return text
}

func await(t *testing.T, bed *testbed.Bed, k kind.Any, namespace, name, template, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		return testbed.Equal(name+" "+template, read(t, bed, k, namespace, name, template), want)
	})
}

const (
	readiness = "{.status.conditions[0].reason}"
	report    = `{.metadata.annotations.flyball\.io/members}`
	optIn     = `labels: {flyball.io/federate: "true"}`
)

func (f *fleet) awaitCluster(t *testing.T, name, reason string) {
	t.Helper()
	await(t, f.hub, member.Cluster, "", name, readiness, reason)
}

func (f *fleet) secret(t *testing.T, name string) *corev1.Secret {
	t.Helper()
	secret, err := f.hub.Client.CoreV1().Secrets(member.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	testbed.Must(t, err)
	return secret
}

// together runs subtests side by side, and ends the test if one fails.
func together(t *testing.T, name string, tests map[string]func(*testing.T)) {
	passed := t.Run(name, func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	if !passed {
		t.FailNow()
	}
}

// TestFleet is one story, since a cluster can be only one member at a time.
func TestFleet(t *testing.T) {
	f := newFleet(t)
	f.joinCloud(t)
	f.joinEdge(t)
	f.furnish(t)
	together(t, "joined", map[string]func(*testing.T){
		"the account has its rights and no others": f.testAccountRights,
		"placing takes N+2 writes":                 f.testPlacing,
		"impersonation":                            f.testImpersonation,
		"strangers are refused":                    f.testRefusals,
		"get":                                      f.testGet,
		"get watches":                              f.testWatch,
		"logs":                                     f.testLogs,
		"whose credentials":                        f.testCredentials,
	})
	t.Run("a silent member delays nobody", f.testSilentMember)
	together(t, "until unjoined", map[string]func(*testing.T){"account": f.testAccountLife, "agent": f.testAgentLife})
}
