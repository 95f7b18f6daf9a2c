package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/agent"
	"github.com/flyball-io/flyball/internal/federation/gateway"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
	"github.com/flyball-io/flyball/test/testbed"
)

type runningAgent struct {
	traffic *testbed.Traffic
	log     text
	stop    func()
}

func (f *fleet) invite(t *testing.T, name string, args ...string) (manifests string) {
	t.Helper()
	return f.must(t, append([]string{"join", name, "--agent", "--gateway", strings.Join(f.gateways, ",")}, args...)...)
}

// startAgent runs edge's agent under the role in its manifests.
func (f *fleet) startAgent(t *testing.T, fault testbed.Fault) *runningAgent {
	a := &runningAgent{traffic: &testbed.Traffic{}}
	a.traffic.Disturb(fault)
	config := f.edge.AsAccount(t, member.Namespace, f.account.ObjectName())
	config.Wrap(a.traffic.Wrap)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		opts := agent.Options{Member: "edge", Gateways: f.gateways, Secret: f.account.ObjectName(), REST: config, Log: slog.New(slog.NewTextHandler(&a.log, nil))}
		if err := agent.Run(ctx, opts); err != nil {
			t.Error(err)
		}
	})
	a.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(func() {
		a.stop()
		if t.Failed() {
			t.Logf("the agent's log:\n%s", &a.log)
		}
	})
	return a
}

// joinEdge has the agent fail to store its first certificate, after the hub has taken the token for spent.
func (f *fleet) joinEdge(t *testing.T) {
	manifests := f.invite(t, "edge", "--label", "site=edge", "--allow-impersonation")
	f.awaitCluster(t, "edge", "ClusterNotReachable")
	f.edge.Apply(t, "", manifests)
	var writes atomic.Int32
	f.agent = f.startAgent(t, func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.IsWrite() && r.Resource == "secrets" && writes.Add(1) == 2 {
			return testbed.Answer(http.StatusBadRequest, 0), nil
		}
		return send()
	})
	f.awaitCluster(t, "edge", "ClusterReady")
	testbed.Must(t, contains(f.agent.log.String(), "store the certificate"))

	token := string(secretIn(t, manifests)[agent.TokenKey])
	key := string(f.agentSecret(t)[corev1.TLSPrivateKeyKey])
	known := fmt.Sprintf("%s %s %s", f.secret(t, "member-edge").Data, f.gate.Log(), &f.agent.log)
	if strings.Contains(known, token) || strings.Contains(known, key) {
		t.Error("the hub's Secret or a log has the token or the agent's key")
	}
}

func (f *fleet) agentSecret(t *testing.T) map[string][]byte {
	t.Helper()
	secret, err := f.edge.Client.CoreV1().Secrets(member.Namespace).Get(t.Context(), f.account.ObjectName(), metav1.GetOptions{})
	testbed.Must(t, err)
	return secret.Data
}

func secretIn(t *testing.T, manifests string) map[string][]byte {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "---\n") {
		var secret corev1.Secret
		if yaml.Unmarshal([]byte(document), &secret) == nil && secret.Kind == "Secret" {
			return secret.Data
		}
	}
	t.Fatal("the manifests have no Secret")
	return nil
}

// dial calls the gateway with the contents of a Secret.
func (f *fleet) dial(t *testing.T, data map[string][]byte, hello tunnel.Hello) (net.Conn, tunnel.Answer, error) {
	dialer, err := tunnel.NewDialer(f.gateways, data)
	if err != nil {
		return nil, tunnel.Answer{}, err
	}
	conn, answer, err := dialer.Dial(t.Context(), hello)
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, answer, err
}

func (f *fleet) testAgentLife(t *testing.T) {
	f.fails(t, "with an agent", "join", "edge", "--member-kubeconfig", f.edge.Kubeconfig)
	place := func(value string) {
		t.Helper()
		f.hub.Apply(t, "range-1", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, "+optIn+"}, data: {k: "+value+"}}")
		await(t, f.edge, kind.ConfigMap, "range-1", "c", "{.data.k}", value)
	}

	standby := testbed.NewProcess(t)
	brief := gateway.Settings{Listen: f.gateways[1], CertificateLifetime: metav1.Duration{Duration: 15 * time.Second}}
	f.hub.Start(t, standby, loop.Options{Slice: testbed.SliceOf(controller(t, "gateway", brief))})
	standby.Await(t, health.Standby)
	if conn, err := net.Dial("tcp", f.gateways[1]); err == nil {
		_ = conn.Close()
		t.Error("a standby listens")
	}
	f.gate.Stop()
	await(t, f.hub, member.Cluster, "", "edge", "{.status.gateway}", f.gateways[1])
	place("handed-over")

	f.agent.stop()
	f.awaitCluster(t, "edge", "ClusterNotReachable")
	testbed.Must(t, contains(read(t, f.hub, member.Cluster, "", "edge", "{.status.conditions[0].message}"), "its agent is not connected"))

	// New manifests bring a new token, and with it a certificate that is soon due. Two replicas share it.
	f.edge.Apply(t, "", f.must(t, "join", "edge", "--agent"))
	replicas := []*runningAgent{f.startAgent(t, nil), f.startAgent(t, nil)}
	f.awaitCluster(t, "edge", "ClusterReady")
	keys := sets.New[string]()
	testbed.Eventually(t, func() error {
		testbed.Must(t, testbed.Equal("while certificates are renewed", read(t, f.hub, member.Cluster, "", "edge", readiness), "ClusterReady"))
		keys.Insert(string(f.agentSecret(t)[corev1.TLSPrivateKeyKey]))
		for _, a := range replicas {
			if strings.Count(a.log.String(), "msg=connected") < 2 {
				return errors.New("a replica has yet to use a renewed certificate")
			}
		}
		return testbed.Equal("keys", min(keys.Len(), 2), 2)
	})
	replicas[0].stop()
	place("renewed")

	reach := f.secret(t, "member-edge").Data
	conn, _, err := f.dial(t, reach, tunnel.Hello{Purpose: tunnel.Reach, Member: "edge"})
	testbed.Must(t, err)
	testbed.Must(t, contains(f.must(t, "unjoin", "edge"), "Still there: Deployment flyball-system/"+f.account.ObjectName(), f.account.Selector()))
	// Left alone, the agent would wait for longer than this for a request.
	testbed.Must(t, conn.SetDeadline(time.Now().Add(tunnel.GreetingTimeout/2)))
	_, err = io.ReadAll(conn)
	testbed.Must(t, err)
	replicas[1].log.await(t, string(tunnel.ErrCertificate))

	manifests := f.invite(t, "edge")
	f.awaitCluster(t, "edge", "ClusterNotReachable")
	_, _, err = f.dial(t, f.agentSecret(t), tunnel.Hello{Purpose: tunnel.Serve, Member: "edge"})
	testbed.Must(t, refused(err, tunnel.ErrCertificate))
	_, _, err = f.dial(t, reach, tunnel.Hello{Purpose: tunnel.Reach, Member: "edge"})
	testbed.Must(t, refused(err, tunnel.ErrCertificate))
	f.edge.Apply(t, "", manifests)
	f.awaitCluster(t, "edge", "ClusterReady")

	testbed.Must(t, contains(f.must(t, "unjoin", "edge", "--member-kubeconfig", f.edge.Kubeconfig), "Deleted there: Deployment"))
	testbed.Must(t, testbed.Equal("objects left", len(f.leftIn(t, f.edge)), 0))
	await(t, f.edge, kind.ConfigMap, "range-1", "c", "{.data.k}", "renewed")
}
