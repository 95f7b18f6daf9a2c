package job

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/backoff"
)

var podBackoff = backoff.Doubling{First: 10 * time.Second, Last: 10 * time.Minute}

// longestStreak is the number of failures from which the pause is the longest.
const longestStreak = 7

// pauseLeft returns how much is left of the pause after a number of failures in a row.
func pauseLeft(failures int, last, now time.Time) time.Duration {
	if failures <= 0 {
		return 0
	}
	return max(0, last.Add(podBackoff.After(failures)).Sub(now))
}

// streak is a Job's latest failures since its last success. It is remembered because deleted pods vanish;
// a new process rebuilds it from the pods that remain.
type streak struct {
	success time.Time
	// failures has the newest first.
	failures []failedAt
}

type failedAt struct {
	pod types.UID
	at  time.Time
}

// with returns the streak extended by the pods. Showing it a pod again changes nothing.
func (s streak) with(job *batchv1.Job, pods []*corev1.Pod) streak {
	failures := slices.Clone(s.failures)
	for _, pod := range pods {
		switch {
		case !tracked(pod) && pod.DeletionTimestamp != nil:
			// It has been seen already, or was deleted as surplus and is no failure.
		case pod.Status.Phase == corev1.PodSucceeded:
			if end := endedAt(pod); end.After(s.success) {
				s.success = end
			}
		case hasFailed(job, pod) && !slices.ContainsFunc(s.failures, func(f failedAt) bool { return f.pod == pod.UID }):
			failures = append(failures, failedAt{pod.UID, endedAt(pod)})
		}
	}
	failures = slices.DeleteFunc(failures, func(f failedAt) bool { return !f.at.After(s.success) })
	slices.SortFunc(failures, func(a, b failedAt) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(a.pod, b.pod)) })
	s.failures = slices.Clone(failures[:min(len(failures), longestStreak)])
	return s
}

func (s streak) pauseLeft(now time.Time) time.Duration {
	if len(s.failures) == 0 {
		return 0
	}
	return pauseLeft(len(s.failures), s.failures[0].at, now)
}
