package fleet

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/flyball-io/flyball/internal/federation/agent"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
	"github.com/flyball-io/flyball/test/testbed"
)

// enrol spends an invitation's token on a new key, and returns what an agent would store.
func (f *fleet) enrol(t *testing.T, name string, invitation map[string][]byte) (map[string][]byte, error) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	request, err := tunnel.NewRequest(key)
	if err != nil {
		return nil, err
	}
	_, answer, err := f.dial(t, invitation, tunnel.Hello{Purpose: tunnel.Enrol, Member: name, Token: string(invitation[agent.TokenKey]), Request: request})
	return map[string][]byte{tunnel.AuthorityKey: invitation[tunnel.AuthorityKey], corev1.TLSCertKey: answer.Certificate, corev1.TLSPrivateKeyKey: key}, err
}

// serve opens a tunnel, once the gateway's cache has the enrolment. The channel closes when the gateway ends it.
func (f *fleet) serve(t *testing.T, name string, identity map[string][]byte) (*yamux.Session, <-chan struct{}) {
	t.Helper()
	var conn net.Conn
	testbed.Eventually(t, func() (err error) {
		conn, _, err = f.dial(t, identity, tunnel.Hello{Purpose: tunnel.Serve, Member: name})
		return err
	})
	session, err := tunnel.AgentSession(conn)
	testbed.Must(t, err)
	go func() { _ = (&http.Server{Handler: http.NotFoundHandler(), Protocols: tunnel.HTTP2()}).Serve(session) }()
	return session, session.CloseChan()
}

func awaitEnd(t *testing.T, what string, ended <-chan struct{}) {
	t.Helper()
	select {
	case <-ended:
	case <-time.After(testbed.Patience):
		t.Fatal(what, "has not ended")
	}
}

func refused(got error, want tunnel.Refusal) error {
	if !errors.Is(got, want) {
		return fmt.Errorf("got %w, want %w", got, want)
	}
	return nil
}

// testRefusals plays the agents of further members, which never become ready.
func (f *fleet) testRefusals(t *testing.T) {
	t.Cleanup(func() {
		for _, name := range []string{"one", "late"} {
			_, err := cluster.Unjoin(context.Background(), f.hub.REST, name, nil)
			testbed.Must(t, err)
		}
	})
	late, invitation := secretIn(t, f.invite(t, "late", "--token-lifetime=1ms")), secretIn(t, f.invite(t, "one"))
	enrolError := func(name string, invitation map[string][]byte) error {
		_, err := f.enrol(t, name, invitation)
		return err
	}
	testbed.Eventually(t, func() error { return refused(enrolError("late", late), tunnel.ErrTokenExpired) })
	f.awaitCluster(t, "one", "ClusterNotReachable")
	for _, name := range []string{"edge", "cloud", "late", "nobody"} {
		testbed.Must(t, refused(enrolError(name, invitation), tunnel.ErrWrongToken))
	}
	testbed.Must(t, refused(enrolError("one", map[string][]byte{tunnel.AuthorityKey: invitation[tunnel.AuthorityKey]}), tunnel.ErrWrongToken))

	enrolled := make(chan map[string][]byte, 8)
	var racing sync.WaitGroup
	for range cap(enrolled) {
		racing.Go(func() {
			if identity, err := f.enrol(t, "one", invitation); err == nil {
				enrolled <- identity
			}
		})
	}
	racing.Wait()
	testbed.Must(t, testbed.Equal("agents that one token enrolled", len(enrolled), 1))
	identity := <-enrolled
	session, ended := f.serve(t, "one", identity)
	testbed.Must(t, refused(enrolError("one", invitation), tunnel.ErrTokenSpent))

	request, err := tunnel.NewRequest(identity[corev1.TLSPrivateKeyKey])
	testbed.Must(t, err)
	edge := tunnel.Identity{Member: "edge", Enrolment: tunnel.Record(f.secret(t, "member-edge").Data).Enrolment(), Expires: time.Now().Add(time.Hour)}
	otherHub, err := tunnel.NewAuthority()
	testbed.Must(t, err)
	for name, tt := range map[string]struct {
		data    map[string][]byte
		purpose tunnel.Purpose
		member  string
	}{
		"an agent serves as another":                  {identity, tunnel.Serve, "edge"},
		"an agent renews as another":                  {identity, tunnel.Renew, "edge"},
		"an agent reaches another":                    {identity, tunnel.Reach, "edge"},
		"an agent reaches itself":                     {identity, tunnel.Reach, "one"},
		"one member's Secret reaches another":         {f.secret(t, "member-one").Data, tunnel.Reach, "edge"},
		"the hub's certificate serves":                {f.secret(t, "member-late").Data, tunnel.Serve, "late"},
		"no certificate serves":                       {invitation, tunnel.Serve, "edge"},
		"no certificate reaches":                      {invitation, tunnel.Reach, "edge"},
		"another authority's certificate would serve": {signed(t, &corev1.Secret{Data: otherHub}, edge, identity), tunnel.Serve, "edge"},
	} {
		_, _, err := f.dial(t, tt.data, tunnel.Hello{Purpose: tt.purpose, Member: tt.member, Request: request})
		if err := refused(err, tunnel.ErrCertificate); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	stream, err := session.Open()
	if err == nil {
		_, _ = io.WriteString(stream, "GET /api HTTP/1.1\r\n\r\n")
	}
	awaitEnd(t, "the tunnel in which the agent opened a stream", ended)

	brief := tunnel.Identity{Member: "one", Enrolment: tunnel.Record(f.secret(t, "member-one").Data).Enrolment(), Expires: time.Now().Add(4 * time.Second)}
	expiring := signed(t, f.secret(t, tunnel.AuthoritySecret), brief, identity)
	_, ended = f.serve(t, "one", expiring)
	_, stays := f.serve(t, "one", identity)
	awaitEnd(t, "the tunnel whose certificate expired", ended)
	_, _, err = f.dial(t, expiring, tunnel.Hello{Purpose: tunnel.Renew, Member: "one", Request: request})
	testbed.Must(t, refused(err, tunnel.ErrExpired))

	next := secretIn(t, f.invite(t, "one"))
	testbed.Consistently(t, 300*time.Millisecond, func() error {
		select {
		case <-stays:
			return errors.New("a good tunnel has ended before the new token was used")
		default:
			return nil
		}
	})
	var successor map[string][]byte
	testbed.Eventually(t, func() (err error) {
		successor, err = f.enrol(t, "one", next)
		return err
	})
	awaitEnd(t, "the tunnel of the earlier enrolment", stays)

	// The Cluster goes without its Secret, and the name is used again.
	_, ended = f.serve(t, "one", successor)
	testbed.Must(t, f.hub.Dynamic.Resource(member.Cluster.Source().GroupVersionResource).Delete(t.Context(), "one", metav1.DeleteOptions{}))
	awaitEnd(t, "the tunnel of a deleted Cluster", ended)
	f.invite(t, "one")
	f.awaitCluster(t, "one", "ClusterNotReachable")
	_, _, err = f.dial(t, successor, tunnel.Hello{Purpose: tunnel.Serve, Member: "one"})
	testbed.Must(t, refused(err, tunnel.ErrCertificate))
}

// signed returns an agent's Secret with its certificate replaced by one from the authority.
func signed(t *testing.T, authority *corev1.Secret, id tunnel.Identity, data map[string][]byte) map[string][]byte {
	t.Helper()
	signer, err := tunnel.ParseAuthority(authority)
	testbed.Must(t, err)
	key, err := keyutil.ParsePrivateKeyPEM(data[corev1.TLSPrivateKeyKey])
	testbed.Must(t, err)
	data = maps.Clone(data)
	data[corev1.TLSCertKey], err = signer.SignAgent(id, key.(crypto.Signer).Public())
	testbed.Must(t, err)
	return data
}
