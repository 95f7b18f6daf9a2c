package propagation

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// connection leads to a ready member. Each of its watches starts when it is first needed.
type connection struct {
	*loop.Cluster
	controller *controller
	// id is the Cluster's status.connection.
	member, id      string
	disconnect      func()
	unscheduledPods func() *loop.Dynamic[*corev1.Pod]
	endpoints       func() *loop.Dynamic[*discoveryv1.EndpointSlice]
	ownAutoscalers  func() *loop.Dynamic[*autoscalingv2.HorizontalPodAutoscaler]

	// Each kind has watches of its own, and is their only user.
	copies reconcile.WatchSet[*hubKind, *hubKind, *copyWatch]
	// foreign watches the member's own objects of a kind, once one of them has been in the way.
	foreign reconcile.WatchSet[*hubKind, *hubKind, *loop.Dynamic[kind.Object]]

	progressed atomic.Pointer[time.Time]
	// actors has a *client.Client for each account that has lately been impersonated.
	actors *lru.Cache
}

const maxActors = 64

// actingAs returns a client that impersonates the user.
func (conn *connection) actingAs(user string) (*client.Client, error) {
	if known, ok := conn.actors.Get(user); ok {
		return known.(*client.Client), nil
	}
	actor, err := conn.Impersonate(user)
	if err != nil {
		return nil, fmt.Errorf("act as %s: %w", user, err)
	}
	conn.actors.Add(user, actor)
	return actor, nil
}

func (conn *connection) noteProgress() { conn.progressed.Store(new(time.Now())) }

// lastProgress returns when a delivery last succeeded, or the zero time. The connection may be nil.
func (conn *connection) lastProgress() time.Time {
	if conn == nil {
		return time.Time{}
	}
	return ptr.Deref(conn.progressed.Load(), time.Time{})
}

type copyWatch struct {
	*loop.Dynamic[*kinds.Object]
	started time.Time
}

func (c *controller) connect(member, id string, config *rest.Config) (*connection, error) {
	remote, disconnect, err := c.env.Connect(id, config)
	if err != nil {
		return nil, err
	}
	conn := &connection{Cluster: remote, controller: c, member: member, id: id, disconnect: disconnect, actors: lru.New(maxActors)}
	conn.unscheduledPods = sync.OnceValue(func() *loop.Dynamic[*corev1.Pod] {
		return loop.Start(remote, kind.Pod.Only(kind.Scope{Fields: "spec.nodeName="}), c.unscheduledPodChanged, func() {
			for _, k := range c.snapshot.Load().kinds {
				if k.Division == kinds.Replicas {
					c.wakeKind(k)
				}
			}
		})
	})
	conn.endpoints = sync.OnceValue(func() *loop.Dynamic[*discoveryv1.EndpointSlice] {
		return loop.Start(remote, kind.EndpointSlice, c.endpointsChanged, func() { c.wakeKind(c.snapshot.Load().kinds[kinds.Services]) })
	})
	conn.ownAutoscalers = sync.OnceValue(conn.watchOwnAutoscalers)
	return conn, nil
}

// copiesOf returns the watch of this hub's copies of a kind.
func (conn *connection) copiesOf(k *hubKind) *copyWatch {
	return conn.copies.Use(k, k, func() *copyWatch {
		ours := kind.Unstructured(k.resource).Only(kind.Scope{Labels: kinds.HubLabel + "=" + conn.controller.hubID})
		changed := func(change loop.Change[*kinds.Object]) {
			change.WakeAfter(k.key(change.Object()), batchDelay)
			if k.name == kinds.Namespaces && change.Added() {
				conn.controller.wakeContents(change.New.GetName(), conn.member)
			}
		}
		settled := func() {
			conn.controller.wakeKind(k)
			if k.name == kinds.Namespaces {
				for _, ns := range k.in("") {
					conn.controller.wakeContents(ns.GetName(), conn.member)
				}
			}
		}
		return &copyWatch{loop.Start(conn.Cluster, ours, changed, settled), time.Now()}
	})
}

func (conn *connection) watchForeign(k *hubKind) {
	conn.foreign.Use(k, k, func() *loop.Dynamic[kind.Object] {
		theirs := kind.Metadata(k.resource).Only(kind.Scope{Labels: kinds.HubLabel + "!=" + conn.controller.hubID})
		return loop.Start(conn.Cluster, theirs, func(change loop.Change[kind.Object]) {
			if key := k.key(change.Object()); change.Deleted() && k.get(key.Namespace, key.Name) != nil {
				change.Wake(key)
			}
		}, func() { conn.controller.wakeKind(k) })
	})
}

// nameTaken reports whether the member is known to have an object of its own under the name.
func (conn *connection) nameTaken(k *hubKind, key loop.Key) (taken bool) {
	for _, w := range conn.foreign.UsedBy(k) {
		_, taken = w.Get(key.Namespace, key.Name)
	}
	return taken
}

// stop ends the watches of a kind. The connection may be nil.
func (conn *connection) stop(k *hubKind) {
	if conn == nil {
		return
	}
	conn.copies.Release(k)
	conn.foreign.Release(k)
}
