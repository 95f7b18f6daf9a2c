package claim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/mutant"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/unknown"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	retryPause = 100 * time.Millisecond
	// gather lets changes that come together, as at start-up, share one renewal.
	gather = 10 * time.Millisecond
	// drainPatience is how long a controller that has drained waits for the others, so that one write can free them all.
	drainPatience = 200 * time.Millisecond
	// slowRenewal is the longest that other requests go on beside an unanswered renewal, however long the lease.
	slowRenewal = 2 * time.Second
	// renewalsKept reaches back further than any incumbent's period.
	renewalsKept = 128
)

var errVoided = errors.New("another process voided it")

// term is the life of one identity: from taking a process Lease to losing or releasing it.
type term struct {
	*Process
	identity string
	roster   *roster
	guards   map[*Incumbent]*guard
	// lease is as last written. One goroutine at a time uses it.
	lease *coordinationv1.Lease
	until atomic.Pointer[time.Time]
	// ending closes when the term takes no more work.
	ending <-chan struct{}
	// rebuilt is set once joining has had the caches rebuilt.
	rebuilt bool

	mu       sync.Mutex
	renewals []renewal
}

type renewal struct {
	version uint64
	sent    time.Time
}

func (t *term) deadline() time.Time {
	if mutant.NoFencing {
		return time.Now().Add(time.Hour)
	}
	if until := t.until.Load(); until != nil {
		return *until
	}
	return time.Time{}
}

// put creates the Lease if it has no version, and otherwise compares and swaps it.
func (t *term) put(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	method, name := http.MethodPut, lease.Name
	if lease.ResourceVersion == "" {
		method, name = http.MethodPost, ""
	}
	stored := &coordinationv1.Lease{}
	if unknown.Missed(lease) {
		// The Lease keeps its own version, so the swap fails if this read shows a later one.
		whole, err := t.get(ctx, lease.Namespace, lease.Name)
		if err != nil {
			return stored, err
		}
		lease = lease.DeepCopy()
		unknown.Inherit(lease, whole)
	}
	return stored, wire.Body(t.Conn.Request(method, kind.Lease.Source(), lease.Namespace, name), lease).Timeout(t.Timing.Deadline).Do(ctx).Into(stored)
}

func (t *term) get(ctx context.Context, namespace, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, t.Conn.Request(http.MethodGet, kind.Lease.Source(), namespace, name).Timeout(t.Timing.Deadline).Do(ctx).Into(lease)
}

// heldBy returns a copy of the Lease, renewed for the identity.
func heldBy(lease *coordinationv1.Lease, identity string, duration time.Duration) *coordinationv1.Lease {
	lease, now := lease.DeepCopy(), metav1.NowMicro()
	if holderOf(lease) != identity {
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &identity, &now
	}
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &now, new(int32(math.Ceil(duration.Seconds())))
	return lease
}

func freed(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = nil, new(int32(1))
	delete(lease.Annotations, recordAnnotation)
	return lease
}

// join takes the Lease of the last term, which frees that term's claims at once, or else the first free one.
func (t *term) join(ctx context.Context, last *term) bool {
	for complained := false; ; {
		changed := t.roster.changed.Next()
		lease, err := t.freeLease(ctx, last)
		if err == nil {
			err = t.renew(ctx, lease)
		}
		if err == nil {
			return true
		}
		if serverAway(err) {
			t.lastAway.Store(new(time.Now()))
		}
		pause := retryPause
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
			if pause = t.Timing.Period / 2; !complained {
				complained = true
				t.Log.Error("cannot take a process lease; trying again", "namespace", t.Namespace, "cause", err)
			}
		}
		if !signal.Sleep(ctx, pause, changed) {
			return false
		}
	}
}

func (t *term) freeLease(ctx context.Context, last *term) (*coordinationv1.Lease, error) {
	if last != nil {
		lease, err := t.checkHistory(ctx, last)
		if err != nil {
			return nil, err
		}
		if lease != nil && slices.Contains([]string{"", last.identity, t.identity}, holderOf(lease)) {
			return lease, nil
		}
	}
	for n := 0; ; n++ {
		name := processPrefix + strconv.Itoa(n)
		seen := t.roster.look(name)
		if seen.lease == nil {
			return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: name, Labels: map[string]string{roleLabel: "process"}}}, nil
		}
		if holder := holderOf(seen.lease); holder == "" || holder == t.identity {
			return seen.lease, nil
		}
	}
}

func (t *term) renew(ctx context.Context, lease *coordinationv1.Lease) error {
	lease = heldBy(lease, t.identity, t.Timing.Duration)
	record, err := json.Marshal(t.record())
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, recordAnnotation, string(record))
	// Others count from when they see the renewal, which is later than now.
	sent := time.Now()
	reachable := t.reachableSince(sent)
	lease.Annotations[reachableAnnotation] = reachable.UTC().Format(time.RFC3339Nano)
	if lease, err = t.put(ctx, lease); err != nil {
		return err
	}
	t.lease = lease
	t.lastHeld.Store(&sent)
	t.reachable.Store(&reachable)
	t.until.Store(new(sent.Add(t.Timing.Deadline)))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.renewals = append(t.renewals[max(0, len(t.renewals)-renewalsKept):], renewal{kind.Version(lease.ResourceVersion), sent})
	return nil
}

// sentBefore returns a time that is known to precede the write of the given version, or the zero time.
func (t *term) sentBefore(version uint64) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range slices.Backward(t.renewals) {
		if r.version < version {
			return r.sent
		}
	}
	return time.Time{}
}

// keepRenewing returns nil when ctx ends, and otherwise why the Lease is lost.
func (t *term) keepRenewing(ctx context.Context) error {
	for pause := gather; ; {
		changed := t.readiness.Next()
		said, _ := ReadMember(t.lease)
		if now := t.record(); !slices.Equal(said.Ready, now.Ready) || !maps.Equal(said.Stopped, now.Stopped) {
			pause = 0
		}
		if !signal.Sleep(ctx, pause-gather, changed) || !signal.Sleep(ctx, gather, nil) {
			return nil
		}
		began := time.Now()
		if err := t.renewInTime(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		// The deadline counts from the sending, so the period has to as well.
		pause = t.Timing.Period - time.Since(began)
	}
}

func (t *term) renewInTime(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, t.deadline())
	defer cancel()
	// The process's own load may be what slows the server down. Losing the Lease would add every list to it.
	if !mutant.NoFencing {
		defer t.MakeWay(time.Now().Add(min((t.Timing.Deadline-t.Timing.Period)/4, slowRenewal)))()
	}
	err := t.renewPersistently(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		// The writes that made way were decided on what may be a lost history, and must find the term over.
		t.until.Store(&time.Time{})
	}
	return err
}

// renewPersistently tries until it has renewed the Lease, the Lease is lost, or ctx ends.
func (t *term) renewPersistently(ctx context.Context) error {
	for {
		err := t.renew(ctx, t.lease)
		if apierrors.IsConflict(err) {
			// One of our own renewals may have landed unanswered.
			var live *coordinationv1.Lease
			live, err = t.get(ctx, t.Namespace, t.lease.Name)
			switch {
			case err != nil:
			case kind.Version(live.ResourceVersion) < kind.Version(t.lease.ResourceVersion):
				return errRestored
			case holderOf(live) != t.identity:
				return errVoided
			default:
				t.lease = live
				continue
			}
		}
		if err == nil || apierrors.IsNotFound(err) {
			return err
		}
		if !signal.Sleep(ctx, retryPause, nil) {
			return fmt.Errorf("no renewal for %v: %w", t.Timing.Deadline, err)
		}
	}
}

// voidExpired frees the Leases of processes that have fallen silent. The swap fails if one has renewed
// after all, and makes its next renewal fail if it has not. own names the Lease that this process renews.
func (t *term) voidExpired(ctx context.Context, own string) {
	for {
		changed := t.roster.changed.Next()
		pause := signal.Forever
		for _, seen := range t.roster.processes() {
			if seen.lease.Name == own {
				continue
			}
			left := seen.expiresIn()
			if left <= 0 {
				left = t.Timing.Period / 2
				if _, err := t.put(ctx, freed(seen.lease)); err == nil {
					t.Log.Info("voided the lease of a silent process", "identity", holderOf(seen.lease))
				}
			}
			pause = min(pause, left)
		}
		if !signal.Sleep(ctx, pause, changed) {
			return
		}
	}
}

// leave frees the process Lease, and with it every claim.
func (t *term) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	err := t.release(ctx, t.Namespace, t.lease.Name, func(holder string) bool { return holder == t.identity })
	for _, g := range t.guards {
		err = errors.Join(err, g.leave(ctx))
	}
	if err != nil {
		t.Log.Warn("could not release the lease; it will expire", "cause", err)
		return
	}
	t.Log.Info("released every claim", "identity", t.identity)
}

// release frees a Lease if its holder is the right one.
func (t *term) release(ctx context.Context, namespace, name string, right func(holder string) bool) error {
	for {
		lease, err := t.get(ctx, namespace, name)
		if err == nil && right(holderOf(lease)) {
			_, err = t.put(ctx, freed(lease))
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}
