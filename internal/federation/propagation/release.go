package propagation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func orphaning(obj kind.Object) bool {
	return reconcile.AwaitsFinalizer(obj, metav1.FinalizerOrphanDependents)
}

// finalize lets go of an object that is being deleted.
func (p *pass) finalize(ctx context.Context) error {
	// A namespace goes last: its contents look to it to learn whether their copies are to stay.
	if p.kind.name == kinds.Namespaces && (!p.world.whole || p.holdsContents()) {
		return nil
	}
	orphan := orphaning(p.obj)
	if ns, ok := p.namespaces.Get("", p.key.Namespace); ok && held(ns) && !orphan {
		live, err := client.For(p.env.Client, kind.Namespace.Metadata()).Get(ctx, "", p.key.Namespace)
		if err != nil {
			return fmt.Errorf("read the namespace: %w", err)
		}
		orphan = orphaning(live)
	}
	if !orphan {
		return p.clear(ctx)
	}
	if err := p.keepDependencies(ctx); err != nil {
		return err
	}
	return p.release(ctx)
}

func (p *pass) holdsContents() bool {
	for _, k := range p.world.kinds {
		if slices.ContainsFunc(k.in(p.key.Name), func(obj *kinds.Object) bool { return held(obj) }) {
			return true
		}
	}
	return false
}

// withdraw lets go of an object that has opted out, or that no workload needs any more.
func (p *pass) withdraw(ctx context.Context) error {
	switch {
	case p.kept() || p.hubOnly():
		return p.release(ctx)
	case !p.world.whole:
		return nil // A workload that cannot be seen may need it.
	}
	return p.clear(ctx)
}

// kept reports whether the object's copies outlast the need for them. Deleting a member's namespace would
// take everything in it along, so only deleting the hub's does that.
func (p *pass) kept() bool {
	return p.kind.name == kinds.Namespaces || p.obj.GetAnnotations()[kinds.KeptAnnotation] != ""
}

// keepDependencies marks what an orphaned workload needs, so that its copies stay too.
func (p *pass) keepDependencies(ctx context.Context) error {
	for _, key := range dependencies(p.obj) {
		k := p.world.kinds[key.Kind]
		if obj := k.get(key.Namespace, key.Name); obj != nil {
			_, err := k.api.Merge(ctx, obj, func(obj *kinds.Object) { obj.SetAnnotations(with(obj.GetAnnotations(), kinds.KeptAnnotation, "true")) })
			if client.IgnoreGone(err) != nil {
				return fmt.Errorf("keep the copies of %s: %w", key, err)
			}
		}
	}
	return nil
}

// clear removes the copies, and releases the object once each member that may hold one is known not to.
func (p *pass) clear(ctx context.Context) error {
	out := outcome{record: p.old}
	var waiting []string
	for _, m := range p.world.members {
		if _, recorded := p.old.Members[m.Name]; !recorded && !p.stray(m.Name) && p.desk.errand(p.key, m.Name).order == nil {
			continue
		}
		if s := p.recall(&out, m.Name); !p.desk.errand(p.key, m.Name).gone {
			waiting = append(waiting, m.Name+" ("+s.text+")")
		}
	}
	if len(waiting) == 0 {
		return p.release(ctx)
	}
	if out.underway.After(p.now) && !slices.ContainsFunc(p.world.members, func(m *site) bool { return !m.Ready && p.old.Holds(m.Name) }) {
		p.wakeAfter(out.underway.Sub(p.now))
		return nil
	}
	message := "waiting for the copies to go from " + strings.Join(waiting, ", ")
	p.warn(reasonRemoving, "%s", message)
	return p.publish(ctx, outcome{record: p.old, report: kinds.Report{Reason: reasonRemoving, Message: message}})
}

// release takes federation's finalizer off the object and, if it stays, everything else that federation put there.
func (p *pass) release(ctx context.Context) (err error) {
	p.desk.forget(p.key)
	stays := p.obj.GetDeletionTimestamp() == nil
	if stays && p.kind.Conditions {
		status := kinds.Status(p.obj)
		if p.kind.Division != kinds.Parts {
			if status, err = p.kind.Merge(kinds.Members{Hub: p.obj, Now: p.now}); err != nil {
				return err
			}
		}
		kinds.DropReport(status)
		if err := p.writeStatus(ctx, status); err != nil {
			return err
		}
	}
	_, err = p.edit(ctx, func(obj *kinds.Object) {
		reconcile.RemoveFinalizer(obj, v1alpha1.FederationFinalizer)
		if !stays {
			return
		}
		annotations := obj.GetAnnotations()
		for _, key := range []string{placement.RecordAnnotation, kinds.MembersAnnotation, kinds.KeptAnnotation, kinds.ScaledAnnotation, v1alpha1.ServiceIngressesAnnotation} {
			delete(annotations, key)
		}
		obj.SetAnnotations(annotations)
		obj.SetLabels(with(obj.GetLabels(), kinds.HeldLabel, ""))
	})
	if err == nil {
		loop.Log(ctx).Info("released")
	}
	return client.IgnoreGone(err)
}
