package claim

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// holder keeps one controller's claim, and its instances in this process, in step with the members.
type holder struct {
	*term
	*Candidate
	running map[Range]*instance
	idle    idleMembers
}

type instance struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (h *holder) run(ctx context.Context) {
	rangesHeld.WithLabelValues(h.Controller)
	problems := h.Health.Reporter()
	defer problems.Close()
	defer func() { h.stop(h.ranges()) }()
	for ctx.Err() == nil {
		members, readiness := h.leases.changed.Next(), h.readiness.Next()
		if g := h.guards[h.Incumbent]; g != nil {
			problems.Set("incumbent", g.current().blocked)
		}
		pause, err := h.step(ctx)
		if err != nil {
			pause = min(pause, h.Timing.Period/2)
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
			err = nil
		}
		problems.Set("claim", err)
		select {
		case <-ctx.Done():
		case <-members:
		case <-readiness:
		case <-time.After(pause):
		}
	}
}

func (h *holder) ranges() []Range { return slices.Collect(maps.Keys(h.running)) }

// step follows the plan for the present snapshot, and returns how long that holds if no Lease changes.
func (h *holder) step(ctx context.Context) (time.Duration, error) {
	snapshot := h.leases.latest()
	plan := snapshot.plan(position{
		controller: h.Controller, self: h.identity, able: h.canRun(h.Candidate), running: h.ranges(), passedOver: h.idle.passedOver(time.Now()),
	})
	h.stop(plan.stop)
	if plan.claim != nil {
		return signal.Forever, h.swap(ctx, snapshot.claims[h.Controller], plan)
	}
	patience := takeUpPatience + 3*h.latencies.slowest()
	late, pause := h.idle.observe(plan.awaited, snapshot.members, patience, time.Now())
	for _, identity := range late {
		h.Log.Warn("passing over a process that does not take up its ranges", "controller", h.Controller, "identity", identity)
	}
	return pause, nil
}

// swap writes the claim, which is nil if there is none, and starts the ranges that it gains.
func (h *holder) swap(ctx context.Context, lease *coordinationv1.Lease, plan plan) error {
	lease = lease.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: claimPrefix + h.Controller, Labels: map[string]string{roleLabel: "claim"}}}
	}
	// Work starts only on a swap that succeeded, never on what the cache says we hold: a release of ours
	// may have landed unanswered. The time makes the swap a change, so that no such release lands after it.
	lease.Spec.RenewTime = new(metav1.NowMicro())
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, holdersAnnotation, strings.Join(plan.claim, ","))
	if h.Incumbent == nil {
		delete(lease.Annotations, behindAnnotation)
	} else {
		lease.Annotations[behindAnnotation] = h.Incumbent.String()
	}
	vacant := h.vacantSince()
	lease, err := h.put(ctx, lease)
	if err != nil {
		return err
	}
	for _, r := range plan.start {
		h.start(ctx, r, vacant)
	}
	return h.leases.store.Wait(ctx, h.leases.store.Written(lease))
}

func (h *holder) start(ctx context.Context, r Range, vacant time.Time) {
	h.granted.Store(true)
	ctx, cancel := context.WithCancel(ctx)
	in := &instance{cancel: cancel, done: make(chan struct{})}
	h.running[r] = in
	h.Log.Info("took a claim", "controller", h.Controller, "range", r.Index, "of", r.Of)
	ended := func() {}
	if g := h.guards[h.Incumbent]; g != nil {
		ended = g.countInstance()
	}
	go func() {
		defer close(in.done)
		defer ended()
		defer countHeld(h.Controller, r)()
		h.Run(ctx, Grant{
			Range: r, Identity: h.identity, VacantSince: vacant,
			ReachableSince: func() time.Time { return *h.reachable.Load() },
			Deadline:       func() time.Time { return h.writeDeadline(h.Candidate) },
		})
	}()
}

// stop drains the instances of the ranges.
func (h *holder) stop(ranges []Range) {
	for _, r := range ranges {
		h.running[r].cancel()
	}
	for _, r := range ranges {
		<-h.running[r].done
		delete(h.running, r)
		h.Log.Info("gave up a claim", "controller", h.Controller, "range", r.Index, "of", r.Of)
	}
}
