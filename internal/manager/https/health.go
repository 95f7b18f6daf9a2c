package https

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/flyball-io/flyball/internal/engine/health"
)

// overrunLimit is how long kube-controller-manager stays healthy after its Lease has expired.
const overrunLimit = 20 * time.Second

// overrun times how long controllers have gone on without the process's Lease. They cannot write, but only a
// restart ends them.
type overrun struct {
	mu    sync.Mutex
	since time.Time
}

func (o *overrun) check(overrunning bool, now time.Time) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case !overrunning:
		o.since = time.Time{}
	case o.since.IsZero():
		o.since = now
	case now.Sub(o.since) > overrunLimit:
		return fmt.Errorf("controllers have not stopped within %v of losing the Lease", overrunLimit)
	}
	return nil
}

// serveHealthz has upstream's checks: one for the election, and one that passes for each controller at work.
// The library records their results for /metrics/slis.
func (s *Server) serveHealthz(w http.ResponseWriter, r *http.Request) {
	var checks []healthz.HealthChecker
	overrunning := false
	if running := s.running.Load(); running != nil {
		for _, report := range running.engine.Reports() {
			if report.State == health.Active {
				checks = append(checks, healthz.NamedCheck(report.Controller, healthz.PingHealthz.Check))
			}
		}
		overrunning = len(checks) > 0 && running.engine.Joined() != nil
	}
	if s.process.Electing {
		election := healthz.NamedCheck("leaderElection", func(*http.Request) error { return s.overrun.check(overrunning, time.Now()) })
		checks = append([]healthz.HealthChecker{election}, checks...)
	}
	mux := http.NewServeMux()
	healthz.InstallHandler(mux, checks...)
	mux.ServeHTTP(w, r)
}
