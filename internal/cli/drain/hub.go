package drain

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

var taint = v1alpha1.Taint{Key: v1alpha1.DrainTaint, Effect: v1alpha1.NoExecute}

func isDrain(t v1alpha1.Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect }

func withTaint(taints []v1alpha1.Taint) []v1alpha1.Taint {
	if slices.ContainsFunc(taints, isDrain) {
		return taints
	}
	return append(slices.Clone(taints), taint)
}

func withoutTaint(taints []v1alpha1.Taint) []v1alpha1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), isDrain)
}

func notMember(name string) error {
	return fmt.Errorf("%q is not a member; `kubectl get clusters.flyball.io` lists them", name)
}

// editTaints changes the member's taints, and returns them as they were and as they are.
func editTaints(ctx context.Context, hub *client.Client, name string, change func([]v1alpha1.Taint) []v1alpha1.Taint) (before, after []v1alpha1.Taint, _ error) {
	api := client.For(hub, member.Cluster)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		cluster, err := api.Get(ctx, "", name)
		if err != nil {
			return err
		}
		before, after = cluster.Spec.Taints, change(cluster.Spec.Taints)
		_, err = api.Edit(ctx, cluster, func(c *v1alpha1.Cluster) { c.Spec.Taints = after })
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil, notMember(name)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("change the taints of %s: %w", name, err)
	}
	return before, after, nil
}

// reader reports on one member.
type reader struct {
	hub    *inventory.Cluster
	member string
	// busy are the kinds of which the member had a copy that was still to move at the last full read.
	busy []kind.Resource
	// settled are the objects of the other kinds.
	settled []placed
	unread  []string
	// claims are those that StatefulSets have made in the member. They are remembered, since they outlast the copies.
	claims []Item
	// tainted means that the member had the taint at the last read.
	tainted bool
}

// readAll looks at every kind.
func (r *reader) readAll(ctx context.Context) (Report, error) {
	objects, unread, err := r.list(ctx, r.hub.Resources())
	if err != nil {
		return Report{}, err
	}
	r.unread = unread
	report, err := r.report(ctx, objects)
	r.busy = slices.DeleteFunc(r.hub.Resources(), func(resource kind.Resource) bool {
		return !slices.ContainsFunc(report.Items, func(item Item) bool { return item.State == Moves && item.Resource == resource.String() })
	})
	r.settled = slices.DeleteFunc(objects, func(obj placed) bool { return slices.Contains(r.busy, obj.Resource) })
	return report, err
}

// readProgress looks only at the busy kinds, until nothing of them moves any more.
func (r *reader) readProgress(ctx context.Context) (Report, error) {
	objects, _, err := r.list(ctx, r.busy)
	if err != nil {
		return Report{}, err
	}
	report, err := r.report(ctx, append(objects, r.settled...))
	if err != nil || report.count(Moves) > 0 {
		return report, err
	}
	return r.readAll(ctx)
}

func (r *reader) list(ctx context.Context, resources []kind.Resource) (objects []placed, unread []string, _ error) {
	all, unlisted, err := r.hub.List(ctx, resources, "")
	if err != nil {
		return nil, nil, err
	}
	for _, u := range unlisted {
		if u.Default {
			return nil, nil, u.Err
		}
		unread = append(unread, u.Resource)
	}
	for _, obj := range all {
		// Without a finalizer, a record was pasted from elsewhere. The controller replaces one that cannot be read.
		record, _ := placement.ReadRecord(obj.GetAnnotations())
		if len(obj.GetFinalizers()) > 0 && len(record.Members) > 0 {
			objects = append(objects, placed{Object: obj, record: record})
		}
	}
	return objects, unread, nil
}

func (r *reader) report(ctx context.Context, objects []placed) (_ Report, err error) {
	state := hubState{objects: objects, namespaces: map[string]metav1.Object{}}
	if state.clusters, err = client.For(r.hub.Client, member.Cluster).List(ctx); client.IgnoreGone(err) != nil {
		return Report{}, fmt.Errorf("list the members: %w", err)
	}
	if !slices.ContainsFunc(state.clusters, func(c *v1alpha1.Cluster) bool { return c.Name == r.member }) {
		return Report{}, notMember(r.member)
	}
	if state.policies, err = client.For(r.hub.Client, member.Policy).List(ctx); client.IgnoreGone(err) != nil {
		return Report{}, fmt.Errorf("list the PlacementPolicies: %w", err)
	}
	namespaces, err := client.For(r.hub.Client, kind.Namespace.Metadata()).List(ctx)
	if err != nil {
		return Report{}, fmt.Errorf("list the namespaces: %w", err)
	}
	for _, ns := range namespaces {
		state.namespaces[ns.GetName()] = ns
	}
	r.tainted = slices.ContainsFunc(state.clusters, func(c *v1alpha1.Cluster) bool {
		return c.Name == r.member && slices.ContainsFunc(c.Spec.Taints, isDrain)
	})
	if r.claims == nil {
		if r.claims, err = r.readClaims(ctx, state); err != nil {
			return Report{}, err
		}
	}
	return Report{Member: r.member, Items: append(state.assess(r.member), r.claims...), Unread: r.unread}, nil
}
