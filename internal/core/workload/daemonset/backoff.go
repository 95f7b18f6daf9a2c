package daemonset

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// nodeBackoff keeps a kubelet that refuses a pod from being sent new pods without pause.
var nodeBackoff = backoff.Doubling{First: time.Second, Last: 15 * time.Minute}

// replacements records the finished pods of one generation of a set that were lately deleted, by node.
type replacements struct {
	set        types.UID
	generation int64
	byNode     map[string]replacement
}

type replacement struct {
	inARow int
	last   time.Time
}

// pastBackoff returns at most limit of the finished pods whose node's back-off is over, and wakes the set for the others.
func (c *controller) pastBackoff(ds *appsv1.DaemonSet, finished []*corev1.Pod, limit int) (due []*corev1.Pod) {
	key := loop.KeyOf(ds)
	known := c.replacements.Get(key)
	// An edit of the set may have mended it, so each generation starts afresh.
	if known.set != ds.UID || known.generation != ds.Generation {
		known = replacements{set: ds.UID, generation: ds.Generation, byNode: map[string]replacement{}}
	}
	maps.DeleteFunc(known.byNode, func(_ string, r replacement) bool { return time.Since(r.last) > 2*nodeBackoff.Last })
	for _, pod := range finished {
		if len(due) == limit {
			break
		}
		node := nodeOf(pod)
		previous := known.byNode[node]
		if left := time.Until(previous.last.Add(nodeBackoff.After(previous.inARow))); left > 0 {
			c.env.WakeAfter(key, left)
			continue
		}
		known.byNode[node] = replacement{inARow: previous.inARow + 1, last: time.Now()}
		due = append(due, pod)
		if pod.Status.Phase == corev1.PodFailed {
			c.env.Eventf(ds, corev1.EventTypeWarning, "FailedDaemonPod", "Pod %s has failed on node %s, and is being replaced", pod.Name, node)
		} else {
			c.env.Eventf(ds, corev1.EventTypeNormal, "SucceededDaemonPod", "Pod %s has exited on node %s, and is being replaced", pod.Name, node)
		}
	}
	c.replacements.SetOrDelete(key, known, len(known.byNode) > 0)
	return due
}
