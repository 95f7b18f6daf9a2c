package kit

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// issuer stands in for the passing of hours, which a real API server cannot. It issues numbered tokens
// that last 100 minutes, and answers any other request with its Authorization header.
type issuer struct {
	issued atomic.Int32
	down   atomic.Bool
}

func (s *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method != http.MethodPost:
		fmt.Fprint(w, r.Header.Get("Authorization"))
	case s.down.Load():
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprintf(w, `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{"expirationSeconds":6000},"status":{"token":"%d"}}`, s.issued.Add(1))
	}
	return w.Result(), nil
}

func TestTokenRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &issuer{}
		builder, err := AccountEach(&rest.Config{Host: "http://127.0.0.1", Transport: server}, "kube-system")
		if err != nil {
			t.Fatal(err)
		}
		client := &http.Client{Transport: builder("job-controller").WrapTransport(server)}
		if server.issued.Load() != 0 {
			t.Error("a token was asked for before the first request")
		}
		for _, step := range []struct {
			name  string
			after time.Duration
			down  bool
			want  string
		}{
			{"first use", 0, false, "Bearer 1"},
			{"still young", 79 * time.Minute, false, "Bearer 1"},
			{"renewed before it expires", 2 * time.Minute, false, "Bearer 2"},
			{"kept while no other can be had", 99 * time.Minute, true, "Bearer 2"},
			{"never used once expired", 2 * time.Minute, true, "get a token for ServiceAccount job-controller"},
			{"recovers", 0, false, "Bearer 3"},
		} {
			time.Sleep(step.after)
			server.down.Store(step.down)
			response, err := client.Get("http://127.0.0.1/api")
			got := fmt.Sprint(err)
			if err == nil {
				body, _ := io.ReadAll(response.Body)
				response.Body.Close()
				got = string(body)
			}
			if !strings.Contains(got, step.want) || apierrors.IsNotFound(err) {
				t.Errorf("%s: got %q, want %q and never NotFound", step.name, got, step.want)
			}
		}
	})
}
