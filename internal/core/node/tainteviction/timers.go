package tainteviction

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// timers remember when this process first saw each taint, and each pod that a taint will evict.
type timers struct {
	// taints is by Node, and then by timerOf.
	taints reconcile.Memory[string, map[string]time.Time]
	pods   reconcile.Memory[loop.Key, podTimer]
}

type podTimer struct {
	uid   types.UID
	since time.Time
}

// timerOf lets not-ready and unreachable share a timer, or a Node that flaps between them would never lose its pods.
func timerOf(taint corev1.Taint) string {
	if taint.Key == corev1.TaintNodeUnreachable {
		return corev1.TaintNodeNotReady
	}
	return taint.Key
}

func (t *timers) setTaints(node string, taints []corev1.Taint, now time.Time) {
	t.taints.Update(node, func(seen *map[string]time.Time) bool {
		// The old map may still be read, so it is replaced.
		next := map[string]time.Time{}
		for _, taint := range taints {
			next[timerOf(taint)] = cmp.Or((*seen)[timerOf(taint)], now)
		}
		*seen = next
		return len(next) > 0
	})
}

// start starts the pod's timer unless it is running, and returns since when the pod has borne the taint.
func (t *timers) start(pod *corev1.Pod, taint corev1.Taint, now time.Time) time.Time {
	timer := t.pods.Update(loop.KeyOf(pod), func(timer *podTimer) bool {
		if timer.uid != pod.UID {
			*timer = podTimer{pod.UID, now}
		}
		return true
	})
	if tainted := cmp.Or(t.taints.Get(pod.Spec.NodeName)[timerOf(taint)], now); tainted.After(timer.since) {
		return tainted
	}
	return timer.since
}

func (t *timers) running(key loop.Key) bool {
	_, running := t.pods.Lookup(key)
	return running
}

func (t *timers) stop(key loop.Key) (wasRunning bool) { return t.pods.Delete(key) }
