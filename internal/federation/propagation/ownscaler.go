package propagation

import (
	"context"
	"errors"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	reasonScaledByMember = "ScaledByMember"
	// hpaManager is the field manager under which a HorizontalPodAutoscaler scales.
	hpaManager = "kube-controller-manager"
)

// ownScaler is an autoscaler of the member's own that has set a copy's replicas, as a live read has shown.
// Watches leave out who owns a field.
type ownScaler struct {
	// manager is its field manager, and "" if there is none.
	manager string
	// replicas are those that it had set, and asked those that the hub wanted then.
	replicas, asked int64
}

// scaleManager returns who has set a live object's replicas through /scale, or "". kubectl is a person's one-off change.
// Scaling to 0 leaves the field without an owner, so that counts as a HorizontalPodAutoscaler's doing if stillScales agrees.
func scaleManager(live *kinds.Object) string {
	owned := false
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil || entry.Manager == fieldManager || !fields.Has(fieldpath.MakePathOrDie("spec", "replicas")) {
			continue
		}
		owned = true
		if entry.Subresource == "scale" && entry.Manager != "kubectl" && !strings.HasPrefix(entry.Manager, "kubectl-") {
			return entry.Manager
		}
	}
	if !owned && kinds.Int(live, "spec", "replicas") == 0 {
		return hpaManager
	}
	return ""
}

// stillScales reports whether the manager may scale the copy again. Only of a HorizontalPodAutoscaler can it be seen that it has gone.
func (conn *connection) stillScales(manager string, c *kinds.Object) bool {
	if manager != hpaManager {
		return manager != ""
	}
	running := kinds.Int(c, "spec", "replicas") > 0
	w := conn.ownAutoscalers()
	if err := w.Err(); err != nil {
		return running || errors.Is(err, cache.ErrUnsynced)
	}
	return slices.ContainsFunc(w.In(c.GetNamespace()), func(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
		// KEDA keeps a HorizontalPodAutoscaler, and itself scales to 0 and back.
		reachesZero := metav1.GetControllerOf(hpa) != nil || ptr.Deref(hpa.Spec.MinReplicas, 1) == 0
		return hpa.Spec.ScaleTargetRef.Kind == c.GetKind() && hpa.Spec.ScaleTargetRef.Name == c.GetName() && (running || reachesZero)
	})
}

// watchOwnAutoscalers wakes the objects whose autoscaler in the member may have gone.
func (conn *connection) watchOwnAutoscalers() *loop.Dynamic[*autoscalingv2.HorizontalPodAutoscaler] {
	c := conn.controller
	theirs := kind.HorizontalPodAutoscaler.Only(kind.Scope{Labels: kinds.HubLabel + "!=" + c.hubID})
	changed := func(change loop.Change[*autoscalingv2.HorizontalPodAutoscaler]) {
		for _, hpa := range change.Both() {
			for _, k := range c.snapshot.Load().kinds {
				if target := k.get(hpa.Namespace, hpa.Spec.ScaleTargetRef.Name); target != nil && target.GetKind() == hpa.Spec.ScaleTargetRef.Kind {
					change.WakeAfter(k.key(target), batchDelay)
				}
			}
		}
	}
	return loop.Start(conn.Cluster, theirs, changed, func() {
		for _, k := range c.snapshot.Load().kinds {
			c.wakeKind(k)
		}
	})
}

// findOwnScaler is called before a write that gives a copy, which may be nil, the replicas of want. If an autoscaler of
// the member's own has set others, it returns the copy as it is now, whose replicas the write must leave. Otherwise it returns nil.
func (s memberSync) findOwnScaler(ctx context.Context, have, want *kinds.Object) (*kinds.Object, error) {
	asked, set, _ := unstructured.NestedInt64(want.Object, "spec", "replicas")
	replicas := kinds.Int(have, "spec", "replicas")
	if have == nil || !set || replicas == asked {
		return nil, nil
	}
	d, given := s.deliveries.get(s.key, s.member.Name), kinds.StampedReplicas(have)
	// A change to or from 0, or from a federated autoscaler, is written once. As in one cluster, 0 switches an autoscaler off.
	delivered := d.accepted.version == version(want) || (d.ownScaler.manager != "" && d.ownScaler.asked == asked)
	var found ownScaler
	var live *kinds.Object
	if delivered || (given > 0 && asked > 0) {
		var err error
		if live, _, err = s.read(ctx); err != nil {
			return nil, err
		}
	}
	if live != nil && live.GetUID() == have.GetUID() {
		// Replicas that the hub has since applied itself still name whoever set them first, who may be long gone.
		manager := scaleManager(live)
		recent := replicas != given || manager == hpaManager || manager == d.ownScaler.manager
		if recent && s.member.conn.stillScales(manager, live) {
			found = ownScaler{manager: manager, replicas: kinds.Int(live, "spec", "replicas"), asked: asked}
		}
	}
	if found != d.ownScaler {
		s.update(func(d *delivery) { d.ownScaler = found })
		s.env.Wake(s.key)
	}
	if found.manager == "" {
		return nil, nil
	}
	return live, nil
}

// leftToOwnScaler returns want with the replicas of the member's copy, if an autoscaler of its own is known to have set those.
func (s *hubSync) leftToOwnScaler(seen observation, want *kinds.Object) *kinds.Object {
	own := s.deliveries.get(s.key, seen.Name).ownScaler
	if own.manager == "" || seen.copy == nil {
		return want
	}
	replicas, asked := kinds.Int(seen.copy, "spec", "replicas"), kinds.Int(want, "spec", "replicas")
	gone := !seen.conn.stillScales(own.manager, seen.copy)
	if gone || (replicas == asked && asked != own.asked) {
		s.deliveries.update(s.key, seen.Name, func(d *delivery) { d.ownScaler = ownScaler{} })
		return want
	}
	if own.replicas != replicas || own.asked != asked {
		return want
	}
	want = kinds.Draft(want)
	kinds.SetSpec(want, "replicas", replicas)
	return want
}

// ownScaled returns the member's own autoscaler, while that keeps the copy at other replicas than the hub asks for.
func (s *hubSync) ownScaled(member string) (ownScaler, bool) {
	own, have := s.deliveries.get(s.key, member).ownScaler, s.observed[member].copy
	return own, own.manager != "" && have != nil && kinds.Int(have, "spec", "replicas") != own.asked
}

// withOwnScaler adds the member's own autoscaler to its line, if it has one.
func (s *hubSync) withOwnScaler(member string, status memberStatus) memberStatus {
	own, scaled := s.ownScaled(member)
	if !scaled || status.reason == reasonFailed {
		return status
	}
	name := own.manager
	if name == hpaManager {
		if errors.Is(s.observed[member].conn.ownAutoscalers().Err(), cache.ErrUnsynced) {
			return status // There may turn out to be none.
		}
		name = "HorizontalPodAutoscaler"
	}
	s.warn(reasonScaledByMember, "%s has an autoscaler of its own (%s), so the replicas of its copy are left alone; "+
		"to have the hub set them, remove it and run `kubectl scale` once in the member", member, name)
	status.text += ", scaled by its own autoscaler"
	status.reason = reasonScaledByMember
	return status
}
