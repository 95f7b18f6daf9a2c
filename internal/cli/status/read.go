package status

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Read reports on the cluster. expected holds the controllers that somebody should run, with their incumbents.
func Read(ctx context.Context, config *rest.Config, expected loop.Slice) (Report, error) {
	clock := &serverClock{now: time.Now()}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		clock.next = next
		return clock
	})
	conn, err := wire.Dial(config)
	if err != nil {
		return Report{}, err
	}
	c := client.New(client.Options{Conn: conn})
	home := cmp.Or(expected.LeaseNamespace, claim.DefaultNamespace)
	leases, err := client.For(c, kind.Lease.Only(kind.Scope{Namespace: home})).List(ctx)
	if err != nil {
		return Report{}, fmt.Errorf("list the Leases in %s: %w", home, err)
	}
	now := clock.now
	report := Report{Processes: processes(leases, now), Incumbents: []Incumbent{}}
	for _, name := range incumbentLeases(expected, report.Processes) {
		namespace, short, _ := strings.Cut(name, "/")
		switch lease, err := client.For(c, kind.Lease).Get(ctx, namespace, short); {
		case err == nil:
			report.Incumbents = append(report.Incumbents, incumbent(lease, report.Processes, now))
		case apierrors.IsNotFound(err):
			report.Incumbents = append(report.Incumbents, Incumbent{Lease: name, State: Free})
		case apierrors.IsForbidden(err):
			report.Incumbents = append(report.Incumbents, Incumbent{Lease: name, State: Unreadable})
		default:
			return Report{}, fmt.Errorf("read Lease %s: %w", name, err)
		}
	}
	unrun := missing(leases, now)
	for i, in := range report.Incumbents {
		report.Incumbents[i].Missing = expected.Explain(unrun[in.Lease])
	}
	report.Controllers = controllers(expected, leases, report)
	report.countClaims()
	return report, nil
}

// serverClock notes the time on the API server's answers. A Lease lasts seconds, and the clock of the
// machine that asks may be off by more.
type serverClock struct {
	next http.RoundTripper
	now  time.Time
}

func (c *serverClock) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if now, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.now = now
	}
	return response, nil
}
