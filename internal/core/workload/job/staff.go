package job

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// share is the most pods that one sync creates or deletes, so that a large Job takes turns with others.
const share = 127

// wanted returns how many pods should be running.
func wanted(c census) int {
	parallelism := int(ptr.Deref(c.job.Spec.Parallelism, 1))
	switch {
	case suspended(c.job):
		return 0
	case c.job.Spec.Completions != nil:
		return max(0, min(parallelism, completions(c.job)-c.succeeded))
	case c.succeeded > 0:
		// One success says that the work queue is empty. The others finish what they hold.
		return len(c.active)
	}
	return parallelism
}

// choose divides the active pods into those to keep and those to delete.
func choose(c census, now time.Time) (keep, surplus []*corev1.Pod) {
	want := wanted(c)
	if len(c.active) <= want && !indexed(c.job) {
		return c.active, nil
	}
	ranked := slices.Clone(c.active)
	kit.SortPodsForDeletion(ranked, nil, now)
	// A pod without the finalizer was being deleted when a process stopped.
	ranked = append(kit.Filter(ranked, untracked), kit.Filter(ranked, tracked)...)
	taken := sets.New[int]()
	for _, pod := range slices.Backward(ranked) {
		index := attemptOf(c.job, pod).Index
		if len(keep) == want || indexed(c.job) && (c.settled(index) || taken.Has(index)) {
			surplus = append(surplus, pod)
		} else {
			keep = append(keep, pod)
			taken.Insert(index)
		}
	}
	slices.Reverse(surplus)
	return keep, surplus
}

// recruit returns the pods to create beside the active ones, and how long until a back-off allows another.
func recruit(c census, s streak, now time.Time) (create []attempt, wait time.Duration) {
	present := c.active
	if awaitsTermination(c.job) {
		present = slices.Concat(c.active, c.terminating)
	}
	room := min(wanted(c)-len(present), share)
	if room <= 0 {
		return nil, 0
	}
	if pause := s.pauseLeft(now); pause > 0 && c.job.Spec.BackoffLimitPerIndex == nil {
		return nil, pause
	}
	if !indexed(c.job) {
		return slices.Repeat([]attempt{{Index: noIndex}}, room), 0
	}
	busy := slices.Clone(c.lostIndexes)
	for _, pod := range present {
		if index := attemptOf(c.job, pod).Index; index != noIndex {
			busy = append(busy, span{index, index})
		}
	}
	for index := range c.completed.with(busy...).missing(completions(c.job)) {
		next := attempt{Index: index}
		if r, again := c.retries[index]; again {
			if pause := pauseLeft(r.next.tries(), endedAt(r.pod), now); pause > 0 {
				wait = reconcile.Sooner(wait, pause)
				continue
			}
			next = r.next
		}
		if create = append(create, next); len(create) == room {
			break
		}
	}
	return create, wait
}
