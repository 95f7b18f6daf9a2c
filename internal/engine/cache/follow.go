package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/unknown"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	pageSize    = 250
	pageTimeout = time.Minute
	// relistBelow is the size under which listing again is quicker than waiting for a bookmark.
	relistBelow = 1000
	// bookmarkWatch is the shortest watch that gets a bookmark: the server sends one 2 s before the end.
	bookmarkWatch = 3 * time.Second
	// suspectAfter is how long a write may go unseen before the watch has to prove itself current.
	suspectAfter = 15 * time.Second
	// steadyAfter is how long a watch has to work for earlier failures to be forgotten.
	steadyAfter = time.Second

	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
)

var (
	errWatchClosed = errors.New("the watch closed at once")
	// errNewer keeps an object out of the store that was read without its unknown fields. The next request brings them.
	errNewer = errors.New("the API server has fields that flyball does not know")
)

// follower is the one goroutine that changes a store.
type follower struct {
	*Store
	// position is the version to watch from, unless mustList is set.
	position string
	mustList bool
	// unversioned is set for an aggregated API whose lists have no version. Its position stays empty.
	unversioned bool
	// versionsReused is set while a cached object may differ from the server's of the same UID and version.
	versionsReused bool
	// failingSince is when the watch stopped working. It is zero while it works.
	failingSince time.Time
	trimmer      kind.Trimmer
}

func (s *Store) follow(ctx context.Context) {
	defer s.checksums.verifyAll()
	defer func() { s.gauge.Sub(float64(s.size())) }()
	f := follower{Store: s, mustList: true, trimmer: kind.Trimmer{Source: s.source}}
	delay := firstRetry
	for ctx.Err() == nil {
		started := time.Now()
		err := f.step(ctx)
		if err == nil || ctx.Err() != nil {
			delay = firstRetry
			continue
		}
		if s.Err() == nil && time.Since(started) > steadyAfter {
			delay = firstRetry
		}
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			f.mustList = true
		} else if !errors.Is(err, errNewer) {
			f.noteFailure(err)
			s.setErr(err)
		}
		pause := wait.Jitter(delay, 0.25)
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			pause = max(pause, time.Duration(seconds)*time.Second)
		}
		delay = backoff.Doubling{First: firstRetry, Last: lastRetry}.Next(delay)
		if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
			// Frequent tries cost an absent server nothing, and work resumes only once the watch is back.
			delay = min(delay, time.Second)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// step makes one list or one watch, whichever the store needs next.
func (f *follower) step(ctx context.Context) error {
	select {
	case <-f.kick:
	default:
	}
	mark, wanted := f.mark()
	// This follows the mark, so that whoever began to wait after a Rebuild gets a list.
	f.takeRebuild()
	proveByList := f.size() < relistBelow || kind.Version(f.position) == 0 || f.hadOutage() || f.polled.Load()
	switch {
	case f.mustList || (wanted && proveByList):
		if err := f.list(ctx); err != nil {
			return err
		}
	case wanted:
		if current, err := f.reachPresent(ctx); !current {
			return err
		}
	default:
		started := time.Now()
		err := f.watch(ctx, wait.Jitter(5*time.Minute, 1), 0)
		if apierrors.IsMethodNotSupported(err) {
			f.awaitPoll(ctx)
			return nil
		}
		worked := err == nil || time.Since(started) > steadyAfter
		if worked && f.position == "" {
			// With no version to resume from, only a list shows what was deleted between two watches.
			f.mustList = true
		}
		return err
	}
	f.noteRecovery()
	f.proveCurrent(mark)
	return nil
}

// noteRecovery records that the store follows the server.
func (f *follower) noteRecovery() {
	f.failingSince = time.Time{}
	f.setErr(nil)
}

// unchanged reports whether a listed object is the one that is cached.
func (f *follower) unchanged(cached, listed kind.Object) bool {
	if cached == nil || f.versionsReused || listed.GetResourceVersion() == "" {
		return false
	}
	return cached.GetUID() == listed.GetUID() && cached.GetResourceVersion() == listed.GetResourceVersion()
}

// list reads a consistent list, so that a staler API server cannot take the store back in time.
func (f *follower) list(ctx context.Context) error {
	listed := make(map[name]kind.Object, f.size())
	undecodable := map[name]*wire.Undecodable{}
	opts := metav1.ListOptions{Limit: pageSize}
	began := time.Now()
	for {
		page, err := f.page(ctx, opts)
		if err != nil {
			return err
		}
		for _, obj := range page.Items {
			if u, failed := obj.(*wire.Undecodable); failed {
				undecodable[nameOf(u)] = u
				if last := f.lastDecoded(u); last != nil {
					listed[nameOf(u)] = last
				}
				continue
			}
			if unknown.Missed(obj) {
				return errNewer
			}
			if old := f.get(nameOf(obj)); f.unchanged(old, obj) {
				obj = old
			} else {
				f.trimmer.Trim(obj, old)
			}
			listed[nameOf(obj)] = obj
		}
		opts.Continue = page.Continue
		if opts.Continue != "" {
			continue
		}
		f.position = page.ResourceVersion
		f.unversioned = page.ResourceVersion == ""
		f.mustList = false
		f.versionsReused = false
		// At every moment, an object that exists is cached or known to be undecodable.
		before := maps.Clone(f.undecodable)
		maps.Copy(before, undecodable)
		f.setUndecodable(before)
		f.replace(listed, f.reached())
		f.setUndecodable(undecodable)
		f.listed.Store(&began)
		return nil
	}
}

// reached is the position as a number. It is 1 where versions are not numbers, since 0 means never listed.
func (f *follower) reached() uint64 { return max(kind.Version(f.position), 1) }

func (f *follower) page(ctx context.Context, opts metav1.ListOptions) (wire.Page, error) {
	return wire.ReadPageTolerantly(ctx, f.conn.Collection(http.MethodGet, f.source, opts).Timeout(pageTimeout), f.source)
}

// reachPresent asks the server for its present version and watches until the store has shown it.
// If no bookmark comes, it calls for a list.
func (f *follower) reachPresent(ctx context.Context) (bool, error) {
	page, err := f.page(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return false, err
	}
	target := kind.Version(page.ResourceVersion)
	for kind.Version(f.position) != target {
		before := f.position
		if kind.Version(before) < target {
			if err := f.watch(ctx, bookmarkWatch, target); err != nil {
				return false, err
			}
		}
		if f.position == before {
			// No progress, or the server's history is shorter than ours, as after a restore.
			f.mustList = true
			return false, nil
		}
		target = max(target, kind.Version(f.position))
	}
	return true, nil
}

// watch applies events until the watch ends. With a target it stops at that version; without one it
// stops when the store has to prove itself current.
func (f *follower) watch(ctx context.Context, timeout time.Duration, target uint64) error {
	// The margin ends a watch whose server has silently gone.
	ctx, cancel := context.WithTimeout(ctx, timeout+10*time.Second)
	defer cancel()
	started := time.Now()
	from := f.position
	stream, err := f.conn.Watch(ctx, f.source, from, timeout)
	if err != nil {
		return err
	}
	defer stream.Stop()
	// Refusals come as the first event, so only a watch that lasts a moment counts as recovered.
	recovered := time.After(firstRetry)
	audit := time.NewTicker(suspectAfter / 3)
	defer audit.Stop()
	kick := f.kick
	if target != 0 {
		kick = nil
	}
	for target == 0 || kind.Version(f.position) < target {
		select {
		case <-ctx.Done():
			return nil
		case <-kick:
			return nil
		case <-recovered:
			if f.hadOutage() {
				f.mustList = true
				return nil
			}
			f.setPolled(false)
			f.noteRecovery()
		case <-audit.C:
			f.suspectOverdue()
		case event, open := <-stream.ResultChan():
			if !open && f.position == from && time.Since(started) < firstRetry {
				return errWatchClosed
			}
			if !open {
				return nil
			}
			if err := f.take(event); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *follower) take(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	obj, ok := event.Object.(kind.Object)
	if !ok {
		return fmt.Errorf("the watch sent a %T", event.Object)
	}
	if unknown.Missed(obj) {
		return errNewer
	}
	if !f.unversioned {
		f.position = obj.GetResourceVersion()
	}
	u, failed := obj.(*wire.Undecodable)
	switch {
	case event.Type == watch.Bookmark:
		f.bookmark(f.reached())
	case event.Type == watch.Deleted:
		f.apply(nameOf(obj), nil, f.reached())
		f.noteDecoding(nameOf(obj), nil)
	case failed:
		f.noteDecoding(nameOf(u), u)
		if f.lastDecoded(u) == nil {
			// Any cached object of that name is an earlier one, which has been deleted.
			f.apply(nameOf(u), nil, f.reached())
		} else {
			f.bookmark(f.reached())
		}
	default:
		f.trimmer.Trim(obj, f.get(nameOf(obj)))
		f.apply(nameOf(obj), obj, f.reached())
		f.noteDecoding(nameOf(obj), nil)
	}
	return nil
}
