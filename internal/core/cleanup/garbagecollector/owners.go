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
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// standing is what is known of the owner that a reference names. The later a value, the sooner its dependent needs a sync.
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
	if f := c.finalizing[ref.UID]; f != nil && reaches(f.key.Namespace, namespace) {
		// Until every watch has started, the dependent's own dependents may be missing from the graph.
		if f.finalizer == metav1.FinalizerDeleteDependents && c.watches[f.key.Kind].state == current && !c.stillStarting(f.key.Namespace) {
			return waiting
		}
		return living
	}

	gvk := ownerKind(ref)
	api, _ := c.served.Kind(gvk.GroupKind())
	w := c.byKind[gvk.GroupKind()]
	if w == nil || w.state != current {
		c.park(dependent.key(), gvk.GroupKind())
	}
	switch {
	case w == nil && !c.polls(api), w != nil && w.state == starting:
		return living
	case api.Namespaced && namespace == "":
		return misplaced
	case w != nil && w.holds(locate(api.Resource, namespace, ref), ref.UID):
		return living
	case !slices.Contains(api.Versions, gvk.Version):
		// kube-controller-manager keeps such dependents for ever, so taking over must not delete them.
		c.park(dependent.key(), gvk.GroupKind())
		return living
	}
	return unseen
}

func ownerKind(ref metav1.OwnerReference) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
}

// polls reports whether owners of the kind are read from time to time, because the kind has no watch.
func (c *collector) polls(api discovery.API) bool {
	return polled.Wants(api) && !c.env.Exclude.Has(api.Resource)
}

// locate returns where the owner of a dependent in the namespace must be.
func locate(r kind.Resource, namespace string, ref metav1.OwnerReference) loop.Key {
	if !r.Namespaced {
		namespace = ""
	}
	return loop.Key{Kind: r.String(), Namespace: namespace, Name: ref.Name}
}

const (
	// readAgainAfter is how long dependents share a read that did not find their owner gone. A read that did holds for ever.
	readAgainAfter = 2 * time.Second
	// pollPeriod is how often an owner is read if its kind has no watch.
	pollPeriod = 30 * time.Second
)

// ownerRead is one live read for an owner. The fields may be read once done has closed.
type ownerRead struct {
	done chan struct{}
	at   time.Time
	gone bool
	// elsewhere says that the owner lives in another namespace, where it does not count.
	elsewhere bool
	err       error
}

func (r *ownerRead) expired() bool {
	select {
	case <-r.done:
		return !r.gone && time.Since(r.at) >= readAgainAfter
	default:
		return false
	}
}

// readAt returns the owner's read at that place. If it is new, the caller must carry it out. The caller holds mu.
func (n *node) readAt(where loop.Key) (r *ownerRead, isNew bool) {
	if r := n.reads[where]; r != nil && !r.expired() {
		return r, false
	}
	if n.reads == nil {
		n.reads = map[loop.Key]*ownerRead{}
	}
	n.reads[where] = &ownerRead{done: make(chan struct{})}
	return n.reads[where], true
}

// verify settles the standing of an unseen owner with a live read, which its dependents share.
func (c *collector) verify(ctx context.Context, dependent object, ref metav1.OwnerReference) (standing, error) {
	c.mu.Lock()
	gk := ownerKind(ref).GroupKind()
	api, _ := c.served.Kind(gk)
	w := c.byKind[gk]
	n := c.graph[ref.UID]
	if n == nil || (w == nil && !c.polls(api)) {
		// The kind or the reference has just gone, or the graph has yet to hear of the reference, and will wake the dependent.
		c.mu.Unlock()
		return living, nil
	}
	watchFails := w != nil && w.state != current
	where := locate(api.Resource, dependent.GetNamespace(), ref)
	read, isNew := n.readAt(where)
	c.mu.Unlock()

	if isNew {
		read.carryOut(ctx, client.For(c.env.Client, kind.Metadata(api.Resource)), w, where, ref.UID)
	}
	<-read.done
	switch {
	case read.gone:
		if read.elsewhere {
			c.warnInvalidNamespace(dependent, ref)
		}
		return gone, nil
	case watchFails:
		// The dependent is parked, and the kind is named as degraded.
	case read.err != nil:
		return living, fmt.Errorf("look for owner %s: %w", where, read.err)
	case w == nil:
		c.env.Poll(dependent.key(), pollPeriod)
	default:
		// The owner is newer than its cache. Should it go before the cache has held it, no event would say so.
		c.env.WakeAfter(dependent.key(), readAgainAfter)
	}
	return living, nil
}

// carryOut reads the owner. w is the watch of its kind, or nil.
func (r *ownerRead) carryOut(ctx context.Context, api client.Objects[kind.Object], w *watch, where loop.Key, uid types.UID) {
	defer close(r.done)
	owner, err := api.Get(ctx, where.Namespace, where.Name)
	r.at = time.Now()
	if err != nil && !objectNotFound(err, where.Name) {
		r.err = err
		return
	}
	// An aggregated API may give its objects no UID, which then proves nothing.
	r.gone = err != nil || (owner.GetUID() != uid && owner.GetUID() != "")
	if r.gone && w != nil && w.resource.Namespaced {
		r.elsewhere = slices.ContainsFunc(w.All(), func(other kind.Object) bool {
			return other.GetUID() == uid && other.GetNamespace() != where.Namespace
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
		"Its owner, the %s %s with UID %s, is namespaced and can own objects only in its own namespace", ref.Kind, ref.Name, ref.UID)
}
