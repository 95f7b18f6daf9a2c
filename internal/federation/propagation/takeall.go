package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	// takeAllKind is that of the key which accepts or refuses a Namespace's label flyball.io/federate=all. No resource has a space in its name.
	takeAllKind = "federate all"
	// hubPodsPoll is how often a Namespace that has been refused is examined again.
	hubPodsPoll = 5 * time.Second
)

// wakeTakeAll has the Namespace examined, if it has the label or has had it.
func (c *controller) wakeTakeAll(ns kind.Object) {
	if !c.Dedicated && (v1alpha1.TakesAll(ns) || ns.GetAnnotations()[v1alpha1.AllAnnotation] != "") {
		c.env.Wake(loop.Key{Kind: takeAllKind, Namespace: ns.GetName(), Name: ns.GetName()})
	}
}

// syncTakeAll refuses the label while the hub runs pods in the namespace. The hub's controllers would otherwise leave
// those, and the endpoints of their Services, as they are for good.
func (c *controller) syncTakeAll(ctx context.Context, key loop.Key) error {
	snap := c.snapshot.Load()
	ns, ok := c.namespaces.Get("", key.Name)
	if !ok || !snap.listed || c.HubOnly(key.Name) {
		return nil
	}
	verdict := ns.GetAnnotations()[v1alpha1.AllAnnotation]
	switch {
	case !v1alpha1.TakesAll(ns):
		verdict = ""
	case verdict != v1alpha1.AllAccepted:
		running, err := c.runningOnHub(ctx, snap, key.Name)
		if err != nil {
			return err
		}
		verdict = v1alpha1.AllAccepted
		if running != "" {
			verdict = v1alpha1.AllRefused
			c.env.EventOnce(ctx, namespaceSubject(ns), corev1.EventTypeWarning, reasonRefused, fmt.Sprintf(
				"%s=all has no effect while %s has pods on the hub; scale it to 0, or label it %[1]s=false", v1alpha1.FederateLabel, running))
			c.env.Poll(key, hubPodsPoll)
		}
	}
	if verdict == v1alpha1.AllAccepted {
		for _, k := range snap.kinds {
			if !k.dependencyOnly && k.name != kinds.Namespaces {
				k.metadata()
			}
		}
	}
	return c.annotateNamespace(ctx, ns, v1alpha1.AllAnnotation, verdict)
}

// namespaceSubject names a Namespace for an Event. Cached metadata does not say what kind it is of.
func namespaceSubject(ns kind.Object) kind.Object {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.GetName(), UID: ns.GetUID()}}
}

func (c *controller) annotateNamespace(ctx context.Context, ns kind.Object, key, value string) error {
	_, err := client.For(c.env.Client, kind.Namespace.Metadata()).Edit(ctx, ns, func(ns kind.Object) {
		ns.SetAnnotations(withEntry(ns.GetAnnotations(), key, value))
	})
	if client.IgnoreGone(err) != nil {
		return fmt.Errorf("set the annotation %s of the Namespace: %w", key, err)
	}
	return nil
}

// runningOnHub names a workload that the Namespace would opt in and that has pods on the hub, or returns "".
func (c *controller) runningOnHub(ctx context.Context, snap *snapshot, namespace string) (string, error) {
	for _, name := range slices.Sorted(maps.Keys(snap.kinds)) {
		k := snap.kinds[name]
		if !k.HasPods() {
			continue
		}
		workloads, err := client.For(c.env.Client, kind.Unstructured(k.resource).Only(kind.Scope{Namespace: namespace})).List(ctx)
		if err != nil {
			return "", fmt.Errorf("list the %s on the hub: %w", name, err)
		}
		for _, obj := range workloads {
			ended := k.Division == kinds.Parts && kinds.Ending(obj) != ""
			if v1alpha1.FollowsNamespace(obj) && !hasFinalizer(obj) && k.startedOnHub(obj) && !ended {
				return "the " + k.resource.Kind + " " + obj.GetName(), nil
			}
		}
	}
	return "", nil
}

// startedOnHub reports whether the status of a workload without the finalizer shows pods, and is not the members'.
func (k *hubKind) startedOnHub(obj *kinds.Object) bool {
	return k.Started(obj) && kinds.Condition(kinds.Status(obj), kinds.Federated) == nil
}

func accepted(ns metav1.Object) bool {
	return v1alpha1.TakesAll(ns) && ns.GetAnnotations()[v1alpha1.AllAnnotation] == v1alpha1.AllAccepted
}

// isNewlyImplied reports whether an object's Namespace opts it in, and only the watch of metadata shows it.
func (c *controller) isNewlyImplied(k *hubKind, obj metav1.Object) bool {
	if k.dependencyOnly || obj.GetLabels()[kinds.HeldLabel] != "" || !v1alpha1.FollowsNamespace(obj) {
		return false
	}
	return accepted(c.namespace(c.homeOf(k, obj)))
}

// awaitsFirstSync is isNewlyImplied for a key.
func (c *controller) awaitsFirstSync(k *hubKind, key loop.Key) bool {
	w := k.startedMetadata.Load()
	if w == nil {
		return false
	}
	obj, ok := w.Get(key.Namespace, key.Name)
	return ok && c.isNewlyImplied(k, obj)
}

// implied reports whether the Namespace of a shared hub opts the object in.
func (s *hubSync) implied() bool {
	if s.Dedicated || !v1alpha1.FollowsNamespace(s.obj) {
		return false
	}
	ns := s.home()
	switch {
	case !hasFinalizer(s.obj):
		return accepted(ns)
	case v1alpha1.Enabled(ns):
		return v1alpha1.TakesAll(ns)
	}
	// A Namespace that is detached changes nothing, so the hub does not start to run what the members do.
	return s.obj.GetLabels()[kinds.HeldLabel] == v1alpha1.FederateAll && !handedBack(s.obj)
}

// heldAs returns the value of the object's kinds.HeldLabel.
func (s *hubSync) heldAs() string {
	if s.implied() {
		return v1alpha1.FederateAll
	}
	return "true"
}
