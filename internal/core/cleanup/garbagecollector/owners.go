package garbagecollector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// standing is what is known of the owner that a reference names. They are ordered by how much they call for a sync.
type standing uint8

const (
	// living includes the owners that cannot be looked for: unknown is never absent.
	living standing = iota
	// unseen owners are not in the cache, which proves nothing.
	unseen
	// misplaced owners are namespaced, and so out of reach of their cluster-scoped dependent.
	misplaced
	// waiting owners are being deleted in the foreground.
	waiting
	gone
)

// review returns the most pressing standing among a dependent's owners. The caller holds mu.
func (c *collector) review(dependent object) standing {
	worst := living
	if dependent.GetDeletionTimestamp() == nil {
		for _, ref := range dependent.GetOwnerReferences() {
			worst = max(worst, c.standing(dependent, ref))
		}
	}
	return worst
}

// standing judges by the caches alone, and parks the dependent where they cannot tell. The caller holds mu.
func (c *collector) standing(dependent object, ref metav1.OwnerReference) standing {
	namespace := dependent.GetNamespace()
	if n := c.graph[ref.UID]; n != nil && n.deleted && reaches(n.deletedFrom, namespace) {
		return gone
	}
	if l := c.leaving[ref.UID]; l != nil && reaches(l.key.Namespace, namespace) {
		// Until every watch has started, the dependent's own dependents may be missing from the graph.
		if l.finalizer == metav1.FinalizerDeleteDependents && c.watches[l.key.Kind].state == current && !c.stillStarting(l.key.Namespace) {
			return waiting
		}
		return living
	}

	gvk := ownerKind(ref)
	w := c.byKind[gvk.GroupKind()]
	if w == nil || w.state != current {
		c.park(dependent.key(), gvk.GroupKind())
	}
	switch {
	case w == nil || w.state == starting:
		return living
	case w.resource.Namespaced && namespace == "":
		return misplaced
	}
	where := w.locate(namespace, ref)
	if owner, ok := w.Get(where.Namespace, where.Name); ok && owner.GetUID() == ref.UID {
		return living
	}
	if api, _ := c.served.Kind(gvk.GroupKind()); !slices.Contains(api.Versions, gvk.Version) {
		// kube-controller-manager keeps such dependents for ever, so taking over must not delete them.
		c.park(dependent.key(), gvk.GroupKind())
		return living
	}
	return unseen
}

func ownerKind(ref metav1.OwnerReference) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
}

// locate returns where the owner of a dependent in the namespace must be.
func (w *watch) locate(namespace string, ref metav1.OwnerReference) loop.Key {
	if !w.resource.Namespaced {
		namespace = ""
	}
	return loop.Key{Kind: w.name, Namespace: namespace, Name: ref.Name}
}

// lookAgainAfter is how long dependents share a look that did not find the owner gone. One that did holds for ever.
const lookAgainAfter = 2 * time.Second

// look is one live read for an owner. The fields may be read once done has closed.
type look struct {
	done chan struct{}
	at   time.Time
	gone bool
	// elsewhere says that the owner lives in another namespace, where it does not count.
	elsewhere bool
	err       error
}

func (l *look) expired() bool {
	select {
	case <-l.done:
		return !l.gone && time.Since(l.at) >= lookAgainAfter
	default:
		return false
	}
}

// verify settles the standing of an unseen owner with a live read, which its dependents share.
func (c *collector) verify(ctx context.Context, dependent object, ref metav1.OwnerReference) (standing, error) {
	c.mu.Lock()
	w, n := c.byKind[ownerKind(ref).GroupKind()], c.graph[ref.UID]
	if w == nil || n == nil {
		// The kind or the reference has just gone, or the graph has yet to hear of the reference, and will wake the dependent.
		c.mu.Unlock()
		return living, nil
	}
	where, watched := w.locate(dependent.GetNamespace(), ref), w.state == current
	l := n.looks[where]
	mine := l == nil || l.expired()
	if mine {
		if l = (&look{done: make(chan struct{})}); n.looks == nil {
			n.looks = map[loop.Key]*look{}
		}
		n.looks[where] = l
	}
	c.mu.Unlock()

	if mine {
		l.take(ctx, w, where, ref)
	}
	<-l.done
	switch {
	case l.gone:
		if l.elsewhere {
			c.warnInvalidNamespace(dependent, ref)
		}
		return gone, nil
	case !watched:
		// The dependent is parked, and the kind is named as degraded.
		return living, nil
	case l.err != nil:
		return living, fmt.Errorf("look for owner %s: %w", where, l.err)
	}
	// The owner is newer than its cache. Should it go before the cache has held it, no event would say so.
	c.env.WakeAfter(dependent.key(), lookAgainAfter)
	return living, nil
}

func (l *look) take(ctx context.Context, w *watch, where loop.Key, ref metav1.OwnerReference) {
	defer close(l.done)
	owner, err := w.api.Get(ctx, where.Namespace, where.Name)
	l.at = time.Now()
	if err != nil && !objectNotFound(err, where.Name) {
		l.err = err
		return
	}
	if l.gone = err != nil || owner.GetUID() != ref.UID; l.gone && w.resource.Namespaced {
		l.elsewhere = slices.ContainsFunc(w.All(), func(other kind.Object) bool {
			return other.GetUID() == ref.UID && other.GetNamespace() != where.Namespace
		})
	}
}

// objectNotFound tells the answer that the object does not exist from the 404 of a server or a proxy that
// does not serve its kind, as happens while an API server starts.
func objectNotFound(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

func (c *collector) warnInvalidNamespace(dependent object, ref metav1.OwnerReference) {
	c.env.Eventf(dependent.Object, corev1.EventTypeWarning, "OwnerRefInvalidNamespace",
		"ownerRef [%s/%s, namespace: %s, name: %s, uid: %s] does not exist in namespace %q",
		ref.APIVersion, ref.Kind, dependent.GetNamespace(), ref.Name, ref.UID, dependent.GetNamespace())
}
