package claim

import (
	"context"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

// join takes a process Lease, and reports false if ctx ends first. last is the term before, or nil.
func (t *term) join(ctx context.Context, last *term) bool {
	complained := false
	for {
		changed := t.leases.changed.Next()
		err := t.takeLease(ctx, last)
		if err == nil {
			return true
		}
		if serverAway(err) {
			t.lastAway.Store(new(time.Now()))
		}
		pause := retryPause
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !lostRace && ctx.Err() == nil {
			pause = t.Timing.Period / 2
			if !complained {
				complained = true
				t.Log.Error("cannot take a process lease; trying again", "namespace", t.Namespace, "cause", err)
			}
		}
		if !signal.Sleep(ctx, pause, changed) {
			return false
		}
	}
}

// takeLease does not know how long its write will take, so it asks for the longest stretch. If the write
// turns out to be quick, a second one shortens the Lease before any claim rests on it.
func (t *term) takeLease(ctx context.Context, last *term) error {
	lease, err := t.freeLease(ctx, last)
	if err != nil {
		return err
	}
	t.leases.setOwn(lease.Name, t.identity)
	if err := t.renew(ctx, lease, t.Timing.atLeast(longestStretch)); err != nil {
		return err
	}
	if t.timing() != t.Timing {
		return nil
	}
	return t.renew(ctx, t.lease, t.Timing)
}

// freeLease returns the Lease of the last term, since taking it frees that term's claims at once, or else the first free one.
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
		lease := t.leases.look(name).lease
		if lease == nil {
			return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: name, Labels: map[string]string{roleLabel: "process"}}}, nil
		}
		if holder := holderOf(lease); holder == "" || holder == t.identity {
			return lease, nil
		}
	}
}
