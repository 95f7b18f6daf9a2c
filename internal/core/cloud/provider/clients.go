package provider

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/client"
)

// clients is the provider's way to the API server. Whatever name it asks for, it acts as the process, and
// its writes are fenced as a controller's are.
type clients struct {
	credentials *rest.Config
	session     *session
}

func (c clients) ConfigOrDie(name string) *rest.Config {
	config := rest.AddUserAgent(rest.CopyConfig(c.credentials), name)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{c.session, next} })
	return config
}

func (c clients) Config(name string) (*rest.Config, error) { return c.ConfigOrDie(name), nil }

func (c clients) Client(name string) (kubernetes.Interface, error) {
	return kubernetes.NewForConfig(c.ConfigOrDie(name))
}

// ClientOrDie panics where upstream's builder exits. From Initialize that becomes the controller's error.
func (c clients) ClientOrDie(name string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(c.ConfigOrDie(name))
}

type fence struct {
	session *session
	next    http.RoundTripper
}

func (f fence) RoundTrip(r *http.Request) (response *http.Response, err error) {
	if r.Method == http.MethodGet {
		return f.next.RoundTrip(r)
	}
	sent := false
	if env := f.session.claimant(); env != nil {
		err = env.Client.Effect(r.Context(), strings.ToLower(r.Method), r.URL.Path, func(context.Context) (err error) {
			sent = true
			response, err = f.next.RoundTrip(r) //nolint:bodyclose // It is the caller's.
			return err
		})
	}
	if sent {
		return response, err
	}
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, fmt.Errorf("%s %s was not sent: %w", r.Method, r.URL.Path, client.ErrFenced)
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (f fence) WrappedRoundTripper() http.RoundTripper { return f.next }
