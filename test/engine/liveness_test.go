package engine

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func livez(t *testing.T, p *testbed.Process, code int, text string) func() error {
	return func() error {
		answer := httptest.NewRecorder()
		manager.Routes(p.Engines[0], false).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/livez?verbose", nil))
		if answer.Code != code || !strings.Contains(answer.Body.String(), text) {
			return fmt.Errorf("/livez answers %d %q, want %d with %q", answer.Code, answer.Body, code, text)
		}
		return nil
	}
}

func TestLivezFailsWhileAProcessCannotRejoin(t *testing.T) {
	t.Parallel()
	const limit = 5 * time.Second
	for name, tt := range map[string]struct {
		code     int
		patience time.Duration
	}{
		"refused":                     {http.StatusUnauthorized, 0},
		"later if the server is away": {http.StatusServiceUnavailable, 2 * limit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Shared(t)
			opts := alone(probe(idle, nil))
			opts.StuckAfter, opts.Timing = limit, claim.TimingFor(loop.DefaultLease)
			p := start(t, bed, opts, nil, health.Active)
			p.Disturb(func(testbed.Request, func() (*http.Response, error)) (*http.Response, error) {
				return testbed.Answer(tt.code, 0), nil
			})
			testbed.Consistently(t, tt.patience, livez(t, p, http.StatusOK, "ok"))
			testbed.Within(t, 2*(limit+tt.patience), livez(t, p, http.StatusServiceUnavailable, "held no Lease"))
			p.Disturb(nil)
			testbed.Eventually(t, livez(t, p, http.StatusOK, "ok"))
		})
	}
}

func TestLivezFailsWhileAWholeControllerHangs(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"the start of", "a handler of", "the stop of"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Shared(t)
			ns := bed.Namespace(t)
			createTemplate(t, bed, ns, "t")
			hang := make(chan struct{})
			var hanging atomic.Bool
			hangIn := func(here string) {
				if here == step {
					hanging.Store(true)
					<-hang
				}
			}
			c := probe(idle, []loop.Watch{loop.On(templatesOf(ns), func(syncFunc, loop.Change[*corev1.PodTemplate]) { hangIn("a handler of") })})
			build := c.New
			c.New = func(env *loop.Env) (loop.Syncer, error) {
				hangIn("the start of")
				env.Go(func(ctx context.Context) {
					// A change outside the API server has no deadline, so the claim is kept until it returns.
					_ = env.Client.Effect(ctx, "create", "record", func(context.Context) error { hangIn("the stop of"); return nil })
				})
				return build(env)
			}
			opts := alone(c)
			opts.StuckAfter = time.Second
			p := testbed.NewProcess(t)
			bed.Start(t, p, opts)
			release := sync.OnceFunc(func() { close(hang) })
			defer release()
			testbed.Eventually(t, func() error { return testbed.Equal("hanging", hanging.Load(), true) })
			if step == "the stop of" {
				testbed.Consistently(t, 2*time.Second, livez(t, p, http.StatusOK, "ok"))
				go p.Stop()
			}
			testbed.Eventually(t, livez(t, p, http.StatusServiceUnavailable, step))
			release()
			if step != "the stop of" {
				testbed.Eventually(t, livez(t, p, http.StatusOK, "ok"))
			}
		})
	}
}
