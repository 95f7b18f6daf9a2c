package claim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

var rangesHeld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
	Name: "flyball_ranges_held", Help: "Ranges of a controller that this process holds; 0 on a standby.",
}, []string{"controller"})

// holder keeps one controller's claim, and its instances in this process, in step with the members.
type holder struct {
	*term
	*Candidate
	running map[Range]*instance
}

type instance struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (h *holder) run(ctx context.Context) {
	rangesHeld.WithLabelValues(h.Controller)
	problems := h.Health.Reporter()
	defer problems.Close()
	defer h.stop(func(Range) bool { return true })
	for ctx.Err() == nil {
		members, readiness := h.roster.changed.Next(), h.readiness.Next()
		if g := h.guards[h.Incumbent]; g != nil {
			problems.Set("incumbent", g.obstacle())
		}
		var retry <-chan time.Time
		err := h.step(ctx)
		if err != nil {
			retry = time.After(h.Timing.Period / 2)
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
			err = nil
		}
		problems.Set("claim", err)
		select {
		case <-ctx.Done():
		case <-members:
		case <-readiness:
		case <-retry:
		}
	}
}

func (h *holder) step(ctx context.Context) error {
	seen, members := h.roster.look(claimPrefix + h.Controller)
	lease := seen.lease
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: claimPrefix + h.Controller, Labels: map[string]string{roleLabel: "claim"}}}
	}
	_, holders, _ := ReadClaim(lease)
	able := h.canRun(h.Candidate) && members.has(h.identity)
	wanted := assign(h.Controller, h.Sharded, holders, members.readyFor(h.Controller), h.identity)
	mine := func(r Range) bool { return able && r.Of == len(wanted) && wanted[r.Index] == h.identity }
	h.stop(func(r Range) bool { return !mine(r) || r.Of != len(holders) || holders[r.Index] != h.identity })

	// Ranges of different counts overlap, so the count changes only when no other process holds any.
	other := func(holder string) bool { return holder != h.identity && members.has(holder) }
	next := slices.Clone(holders)
	if able && len(next) != len(wanted) && !slices.ContainsFunc(holders, other) {
		next = make([]string, len(wanted))
	}
	var taken []Range
	released := false
	for i, holder := range next {
		switch r := (Range{i, len(next)}); {
		case other(holder) || h.running[r] != nil:
		case mine(r):
			next[i], taken = h.identity, append(taken, r)
		case holder == h.identity:
			next[i], released = "", true
		}
	}
	if len(taken) == 0 && !released {
		return nil
	}

	// Work starts only on a swap that succeeded, never on what the cache says we hold: a release of ours
	// may have landed unanswered.
	lease = lease.DeepCopy()
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, holdersAnnotation, strings.Join(next, ","))
	lease, err := h.put(ctx, lease)
	if err != nil {
		return err
	}
	for _, r := range taken {
		h.start(ctx, r)
	}
	return h.roster.store.Wait(ctx, h.roster.store.Written(lease))
}

func (h *holder) start(ctx context.Context, r Range) {
	ctx, cancel := context.WithCancel(ctx)
	in := &instance{cancel: cancel, done: make(chan struct{})}
	h.running[r] = in
	rangesHeld.WithLabelValues(h.Controller).Inc()
	h.Log.Info("took a claim", "controller", h.Controller, "range", r.Index, "of", r.Of)
	go func() {
		defer close(in.done)
		h.Candidate.Run(ctx, Grant{Range: r, Identity: h.identity, Deadline: func() time.Time { return h.deadlineFor(h.Candidate) }})
	}()
}

// stop drains the instances of the chosen ranges.
func (h *holder) stop(chosen func(Range) bool) {
	var stopping []Range
	for r, in := range h.running {
		if chosen(r) {
			in.cancel()
			stopping = append(stopping, r)
		}
	}
	for _, r := range stopping {
		<-h.running[r].done
		delete(h.running, r)
		rangesHeld.WithLabelValues(h.Controller).Dec()
		h.Log.Info("gave up a claim", "controller", h.Controller, "range", r.Index, "of", r.Of)
	}
}
