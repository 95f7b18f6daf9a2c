package tainteviction

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// timers remember when this process first saw each taint, and each pod that a taint will evict.
type timers struct {
	mu sync.Mutex
	// taints is by Node, and then by timerOf.
	taints map[string]map[string]time.Time
	pods   map[loop.Key]podTimer
}

type podTimer struct {
	uid   types.UID
	since time.Time
}

func newTimers() *timers {
	return &timers{taints: map[string]map[string]time.Time{}, pods: map[loop.Key]podTimer{}}
}

// timerOf lets not-ready and unreachable share a timer, or a Node that flaps between them would never lose its pods.
func timerOf(taint corev1.Taint) string {
	if taint.Key == corev1.TaintNodeUnreachable {
		return corev1.TaintNodeNotReady
	}
	return taint.Key
}

func (t *timers) setTaints(node string, taints []corev1.Taint, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := map[string]time.Time{}
	for _, taint := range taints {
		seen[timerOf(taint)] = cmp.Or(t.taints[node][timerOf(taint)], now)
	}
	if t.taints[node] = seen; len(seen) == 0 {
		delete(t.taints, node)
	}
}

// start starts the pod's timer unless it is running, and returns since when the pod has borne the taint.
func (t *timers) start(pod *corev1.Pod, taint corev1.Taint, now time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := loop.KeyOf(pod)
	if t.pods[key].uid != pod.UID {
		t.pods[key] = podTimer{pod.UID, now}
	}
	if tainted := cmp.Or(t.taints[pod.Spec.NodeName][timerOf(taint)], now); tainted.After(t.pods[key].since) {
		return tainted
	}
	return t.pods[key].since
}

func (t *timers) running(key loop.Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, running := t.pods[key]
	return running
}

func (t *timers) stop(key loop.Key) (wasRunning bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, wasRunning = t.pods[key]
	delete(t.pods, key)
	return wasRunning
}
