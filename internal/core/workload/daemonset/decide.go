package daemonset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/kit"
)

// share is the most pods that one sync creates, and the most that it deletes, so that a large set takes turns with others.
const share = 250

type plan struct {
	// Create names nodes.
	Create []string
	Delete []*corev1.Pod
	// Finished pods are deleted too, but no faster than their node's back-off allows.
	Finished []*corev1.Pod
}

// crew is the pods that a post keeps: the first that is up to date, and the first that is not.
type crew struct {
	post
	fresh, old *corev1.Pod
	// finished is set while a pod there waits out its back-off.
	finished bool
}

func decide(f fleet) plan {
	if f.ds.DeletionTimestamp != nil {
		return plan{}
	}
	p := plan{Delete: append([]*corev1.Pod(nil), f.stranded...)}
	surge, unavailable := f.limits()
	var crews []crew
	for _, post := range f.posts {
		if post.fit == unfit {
			p.Delete = append(p.Delete, kit.Filter(post.pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })...)
			continue
		}
		c := p.muster(f, post, surge > 0)
		// Only with surge may a pod start beside one that is still stopping.
		if c.fit == fits && (len(c.pods) == 0 || surge > 0 && c.fresh == nil && c.old == nil && !c.finished) {
			p.Create = append(p.Create, c.node)
		}
		crews = append(crews, c)
	}
	if surge > 0 {
		p.startThenStop(f, crews, surge)
	} else if unavailable > 0 {
		p.stopThenStart(f, crews, unavailable)
	}
	return plan{Create: p.Create[:min(len(p.Create), share)], Delete: p.Delete[:min(len(p.Delete), share)], Finished: p.Finished}
}

// limits are both 0 for a set that is not updated by rolling.
func (f fleet) limits() (surge, unavailable int) {
	strategy := f.ds.Spec.UpdateStrategy
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType || strategy.RollingUpdate == nil {
		return 0, 0
	}
	desired := 0
	for _, p := range f.posts {
		if p.fit == fits {
			desired++
		}
	}
	// The API server has validated both, and one that is missing counts as 0.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, desired, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, desired, true)
	if surge == 0 && unavailable == 0 && desired > 0 {
		unavailable = 1
	}
	return surge, unavailable
}

// muster picks a post's crew, and plans the end of its finished pods and its duplicates.
func (p *plan) muster(f fleet, post post, surging bool) crew {
	c := crew{post: post}
	for _, pod := range post.pods {
		place := &c.old
		if f.updated(pod) {
			place = &c.fresh
		}
		switch {
		case pod.DeletionTimestamp != nil:
		case kit.PodFinished(pod):
			p.Finished, c.finished = append(p.Finished, pod), true
		case *place != nil || !surging && (c.fresh != nil || c.old != nil):
			p.Delete = append(p.Delete, pod)
		default:
			*place = pod
		}
	}
	return c
}

// stopThenStart deletes old pods while few enough nodes lack an available one. One that is not available costs nothing to lose.
func (p *plan) stopThenStart(f fleet, crews []crew, spare int) {
	var serving []*corev1.Pod
	for _, c := range crews {
		switch {
		case c.fresh != nil && f.available(c.fresh):
		case c.old != nil && f.available(c.old):
			serving = append(serving, c.old)
		case c.old != nil:
			p.Delete = append(p.Delete, c.old)
			spare--
		default:
			spare--
		}
	}
	p.Delete = append(p.Delete, serving[:max(0, min(spare, len(serving)))]...)
}

// startThenStop starts new pods beside old ones on few enough nodes, and deletes an old pod once the new one is available.
func (p *plan) startThenStop(f fleet, crews []crew, spare int) {
	var waiting []string
	for _, c := range crews {
		switch {
		case c.old == nil:
		case c.fresh != nil && (f.available(c.fresh) || !kit.PodReady(c.old)), c.fresh == nil && c.fit == keepOnly:
			p.Delete = append(p.Delete, c.old)
		case c.fresh != nil || c.finished:
			spare--
		case !f.available(c.old):
			p.Create = append(p.Create, c.node)
		default:
			waiting = append(waiting, c.node)
		}
	}
	p.Create = append(p.Create, waiting[:max(0, min(spare, len(waiting)))]...)
}
