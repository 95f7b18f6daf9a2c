//go:build extended

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/test/faults/checker"
)

// draw is what the seed chooses for one run.
type draw struct {
	*scenario
	// at is the write of flyball's that a fault aimed at this run begins with, and burst how many requests it takes.
	at, burst int
	// mark is the move in which a fault that hits every run at once is to find this one.
	mark int
}

// run is one scenario, played once in a namespace of its own.
type run struct {
	draw
	name     string
	clusters map[string]*cluster
	// startsAfter puts off the first move.
	startsAfter time.Duration
	// interrupt, once closed, has the user delete everything and start over or, if restored is set, wait for that
	// to close and go on from the mark.
	interrupt chan struct{}
	restored  <-chan struct{}
	// reachedMark is called before the move of the mark, and actedAtMark once its actions are done.
	reachedMark, actedAtMark func()
	created, createdAtMark   []created
	// taint is the value of the taint with which the run drains, and tolerations lists those of the other runs.
	taint, tolerations string
	// backups holds objects by their targets.
	backups map[string]*unstructured.Unstructured

	mu sync.Mutex
	tally
}

// tally is what the proxy knows of a run.
type tally struct {
	// writes counts those of flyball's that succeeded, Events aside, and spent the requests that a burst has taken.
	writes, spent int
	refusedUntil  time.Time
	// writers holds the identity that last wrote for each controller.
	writers map[string]string
	// moving is set from a move's first action until all that it awaits holds, and finished after the last move.
	moving, finished bool
	// writesAtMark is what writes was as the move of the mark began.
	writesAtMark int
	// struck is when a fault that hits every run first came in this move, if it has, and recovery the longest
	// that a move went on after that.
	struck   time.Time
	recovery time.Duration
	// hit says that the fault fired while the run was unsettled.
	hit bool
}

func (r *run) String() string {
	return fmt.Sprintf("%s (%s, write %d, burst %d, move %d)", r.name, r.scenario.name, r.at, r.burst, r.mark)
}

func (r *run) update(change func(*tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.tally)
}

func (r *run) now() (t tally) {
	r.update(func(current *tally) { t = *current })
	return t
}

// disturb notes that a fault has touched the run.
func (r *run) disturb() { r.update(func(t *tally) { t.hit = t.hit || !t.finished }) }

// strike notes a fault that is not aimed at the run. It is a hit only if the move still needs a write after it.
func (r *run) strike() {
	r.update(func(t *tally) {
		if t.moving && t.struck.IsZero() {
			t.struck = time.Now()
		}
	})
}

// strikeIfWorkWasLost is strike for a restore, which touches only a run that flyball has written to since the copy.
func (r *run) strikeIfWorkWasLost() {
	r.update(func(t *tally) {
		if t.writes > t.writesAtMark {
			t.struck = time.Now()
		}
	})
}

// wrote counts a write, and returns its number and whether its controller has changed hands since its last one.
func (r *run) wrote(by checker.Writer) (n int, handedOver bool) {
	r.update(func(t *tally) {
		last, known := t.writers[by.Controller]
		t.writers[by.Controller] = by.Identity
		t.hit = t.hit || !t.struck.IsZero()
		t.writes++
		n = t.writes
		handedOver = known && last != by.Identity
	})
	return n, handedOver
}

// play goes through the scenario, or says where it stuck.
func (r *run) play(ctx context.Context) error {
	defer func() {
		r.update(func(t *tally) { t.finished = true })
		r.reachedMark()
		r.actedAtMark()
	}()
	sleep(ctx, r.startsAfter)
	if err := r.persist(ctx, createNamespace); err != nil {
		return err
	}
	untilInterrupt, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-r.interrupt:
			cancel()
		case <-untilInterrupt.Done():
		}
	}()
	err := r.makeMoves(untilInterrupt, 0)
	switch {
	case ctx.Err() != nil:
		return err
	case r.restored != nil:
		return r.redoFromMark(ctx)
	case untilInterrupt.Err() != nil:
		return r.startOver(ctx)
	}
	return err
}

func (r *run) startOver(ctx context.Context) error {
	r.disturb()
	if err := r.tearDown(ctx); err != nil {
		return err
	}
	return r.makeMoves(ctx, 0)
}

// redoFromMark waits for etcd to be restored to the time of the mark, and makes the lost moves again.
func (r *run) redoFromMark(ctx context.Context) error {
	select {
	case <-r.restored:
	case <-ctx.Done():
		return ctx.Err()
	}
	r.created = slices.Clone(r.createdAtMark)
	return r.makeMoves(ctx, r.mark)
}

func createNamespace(ctx context.Context, r *run) error {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
	if r.federated {
		ns.Labels = map[string]string{"flyball.io/federate": "true"}
	}
	if _, err := r.clusters[checker.Hub].Client.CoreV1().Namespaces().Create(ctx, ns, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (r *run) makeMoves(ctx context.Context, first int) error {
	for i := first; i < len(r.moves); i++ {
		if err := r.makeMove(ctx, i); err != nil {
			return fmt.Errorf("move %d: %w", i, err)
		}
	}
	return nil
}

func (r *run) makeMove(ctx context.Context, i int) error {
	if i == r.mark {
		r.reachedMark()
		r.createdAtMark = slices.Clone(r.created)
		r.update(func(t *tally) { t.writesAtMark = t.writes })
	}
	r.update(func(t *tally) { t.moving = true })
	for _, act := range r.moves[i].do {
		if err := r.persist(ctx, act); err != nil {
			return err
		}
	}
	if i == r.mark {
		r.actedAtMark()
	}
	for _, holds := range r.moves[i].until {
		if err := r.persist(ctx, holds); err != nil {
			return err
		}
	}
	r.update(func(t *tally) {
		if !t.struck.IsZero() {
			t.recovery = max(t.recovery, since(t.struck))
		}
		t.moving = false
		t.struck = time.Time{}
	})
	return nil
}

// tearDown deletes what the run has made, last first. What flyball made for it is left to flyball.
func (r *run) tearDown(ctx context.Context) error {
	for _, o := range slices.Backward(r.created) {
		for _, step := range []func(context.Context, *run) error{remove(o.target, background), gone(o.target)} {
			if err := r.persist(ctx, step); err != nil {
				return fmt.Errorf("tear down: %w", err)
			}
		}
	}
	r.created = nil
	if r.drains {
		return r.persist(ctx, undoDrain)
	}
	return nil
}
