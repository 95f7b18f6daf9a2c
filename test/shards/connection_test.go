package shards

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/internal/core/workload/jobttl"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAClaimLeavesNoConnectionToAMember(t *testing.T) {
	asked, closed := make(chan struct{}), make(chan struct{})
	ask, hangUp := sync.OnceFunc(func() { close(asked) }), sync.OnceFunc(func() { close(closed) })
	member := httptest.NewUnstartedServer(http.NotFoundHandler())
	member.EnableHTTP2 = true
	member.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			hangUp()
		}
	}
	member.StartTLS()
	defer member.Close()
	ca, err := certutil.EncodeCertificates(member.Certificate())
	testbed.Must(t, err)

	visitor := jobttl.Controller
	visitor.New = func(env *loop.Env) (loop.Syncer, error) {
		remote, _, err := env.Connect("member", &rest.Config{Host: member.URL, TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
		if err != nil {
			return nil, err
		}
		env.Go(func(ctx context.Context) {
			_, _ = remote.Discovery.Refresh(ctx) // Any answer opens the connection.
			ask()
		})
		return jobttl.Controller.New(env)
	}
	p := newTestSlice(t, visitor).start(t, 1, nil)
	<-asked
	p.Stop()
	select {
	case <-closed:
	case <-time.After(45 * time.Second): // Half of the transport's own idle time-out.
		t.Error("the connection is still open")
	}
}
