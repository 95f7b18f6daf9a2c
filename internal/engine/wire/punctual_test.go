package wire

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// The context here never ends, as in a process that has been resumed and has yet to run its timers.
func TestALateWriteDoesNotArrive(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var arrived atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err == nil {
				arrived.Add(1)
			}
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		conn, err := Dial(&rest.Config{Host: server.URL, Transport: server.Client().Transport})
		if err != nil {
			t.Fatal(err)
		}
		send := func(left time.Duration) error {
			ctx := SendBy(t.Context(), time.Now().Add(left))
			return conn.Request(http.MethodDelete, kind.Pod.Source(), "shop", "web").Body([]byte("{}")).Do(ctx).Error()
		}
		timely, late := send(time.Hour), send(-time.Second)
		server.Close()
		if timely != nil || late == nil || arrived.Load() != 1 {
			t.Errorf("HTTP/2 %v: %d writes arrived; the timely one gave %v, and the late one %v", http2, arrived.Load(), timely, late)
		}
	}
}
