// Package namespace empties namespaces that are being deleted, and then lets them go.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/core/cleanup/internal/coverage"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

const (
	// grace lets every API server learn that the namespace is terminating, and the creates that they
	// admitted before land. Only a list that begins after it can show that the namespace is empty.
	grace = 2 * time.Second
	// A namespace whose content waits for finalizers is listed again after a quarter of the time since its last progress, within these bounds.
	shortestPause, longestPause = 250 * time.Millisecond, 30 * time.Second
)

var content = rbac.Discovered{Verbs: []string{rbac.List, rbac.Delete, rbac.DeleteCollection}, Wants: stored}

// Controller serves the namespaces that are being deleted.
var Controller = loop.Controller{
	Name: "namespace-controller", Aliases: []string{"namespace"}, Account: "namespace-controller", Queue: "namespace",
	Family: loop.Core, Partition: loop.ByName,
	Summary:    "Empties each namespace that is being deleted, and then lets it go",
	RateFactor: 20, // As upstream, since it makes many requests for an object.
	Watches:    []loop.Watch{loop.On(kind.Namespace, (*controller).namespaceChanged)},
	Rights: []rbac.Right{
		rbac.May(kind.Namespace, rbac.Get),
		rbac.May(kind.Namespace, rbac.Update).Sub("status"),
		rbac.May(kind.Namespace, rbac.Update).Sub("finalize"),
	},
	Discovered: []rbac.Discovered{content},
	New: func(env *loop.Env) (loop.Syncer, error) {
		c := &controller{
			env: env, namespaces: loop.Cached(env, kind.Namespace), api: client.Updating(env.Client, kind.Namespace),
		}
		env.OnDiscovery(func(*discovery.Snapshot) { c.wakeAll() })
		return c, nil
	},
}

// stored picks the kinds that a namespace can hold. events.k8s.io is a second view of the core group's Events.
func stored(api discovery.API) bool {
	return api.Namespaced && api.Can(rbac.Delete) && (api.Group != "events.k8s.io" || api.Kind != "Event")
}

type controller struct {
	env        *loop.Env
	namespaces cache.View[*corev1.Namespace]
	api        client.Updater[*corev1.Namespace]

	deletions reconcile.Memory[string, *deletion]
}

// deletion is what one namespace's syncs hand on to each other. Losing it costs only requests.
type deletion struct {
	uid types.UID
	// seen is when the namespace was first seen terminating, and progressed when its content last changed.
	seen, progressed time.Time
	last             outcome
}

func (c *controller) namespaceChanged(change loop.Change[*corev1.Namespace]) {
	// A sync of a namespace that is gone drops its deletion.
	ns := change.Object()
	known := !change.Added() && !change.Deleted() && change.Old.DeletionTimestamp != nil
	if ns.DeletionTimestamp != nil && !known {
		change.Wake(loop.KeyOf(ns))
	}
}

func (c *controller) wakeAll() {
	for name := range c.deletions.All() {
		c.env.Wake(loop.Key{Name: name})
	}
}

func (c *controller) deletionOf(ns *corev1.Namespace) *deletion {
	d := c.deletions.Get(ns.Name)
	if d == nil || d.uid != ns.UID {
		d = &deletion{uid: ns.UID, seen: time.Now(), progressed: time.Now()}
		c.deletions.Set(ns.Name, d)
	}
	return d
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	ns, ok := c.namespaces.Get("", key.Name)
	if !ok || ns.DeletionTimestamp == nil || len(ns.Spec.Finalizers) == 0 {
		c.deletions.Delete(key.Name)
		return nil
	}
	d := c.deletionOf(ns)
	o := c.attempt(ctx, ns, d.last, c.env.Remaining(d.seen, grace) == 0)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if o.remaining() != d.last.remaining() {
		d.progressed = time.Now()
	}
	d.last = o

	switch {
	case errors.Is(o.err(), errReplaced):
		return nil
	case o.clear() && o.stage == podsOnly:
		c.env.WakeAfter(key, c.env.Remaining(d.seen, grace))
		return nil
	case o.clear():
		return c.finish(ctx, ns, o)
	case o.unfinished():
		c.env.Wake(key)
	default:
		c.env.WakeAfter(key, min(max(time.Since(d.progressed)/4, shortestPause), longestPause))
	}
	_, err := c.report(ctx, ns, o)
	return errors.Join(o.err(), err)
}

// attempt deletes what it may and returns what is left. Pods go before all else, so that the policies and
// the configuration that they run under outlive them.
func (c *controller) attempt(ctx context.Context, ns *corev1.Namespace, last outcome, graceOver bool) outcome {
	s := sweeper{client: c.env.Client, namespace: ns}
	served := c.env.Discovery.Latest()
	if last.stage == everything && !last.clear() {
		o := outcome{stage: everything, kinds: s.sweepAll(ctx, c.kinds(served, last.holds)), undiscovered: coverage.Gaps(served, c.env.Exclude, stored)}
		if !o.clear() {
			return o
		}
	}
	pods := outcome{stage: podsOnly, kinds: s.sweepAll(ctx, c.kinds(served, isPods))}
	if !pods.clear() || !graceOver {
		return pods
	}
	served, err := c.env.Discovery.Refresh(ctx)
	if err != nil {
		return outcome{stage: podsOnly, undiscovered: []string{err.Error()}}
	}
	others := c.kinds(served, func(api discovery.API) bool { return !isPods(api) })
	return outcome{stage: everything, kinds: s.sweepAll(ctx, others), undiscovered: coverage.Gaps(served, c.env.Exclude, stored)}
}

func (c *controller) kinds(served *discovery.Snapshot, keep func(discovery.API) bool) []discovery.API {
	return slices.DeleteFunc(content.APIs(served, c.env.Exclude), func(api discovery.API) bool { return !keep(api) })
}

func isPods(api discovery.API) bool { return api.GroupResource() == kind.Pod.Source().GroupResource() }

// report writes the outcome into the namespace's conditions, if they don't say the same already.
func (c *controller) report(ctx context.Context, ns *corev1.Namespace, o outcome) (*corev1.Namespace, error) {
	changed := *ns
	changed.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceTerminating, Conditions: conditions(ns.Status.Conditions, o, time.Now())}
	if equality.Semantic.DeepEqual(ns.Status, changed.Status) {
		return ns, nil
	}
	ns, err := c.api.UpdateStatus(ctx, &changed)
	if err != nil {
		return nil, fmt.Errorf("update status: %w", err)
	}
	return ns, nil
}

func (c *controller) finish(ctx context.Context, ns *corev1.Namespace, o outcome) error {
	others := slices.DeleteFunc(slices.Clone(ns.Spec.Finalizers), func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	if len(others)+len(ns.Finalizers) > 0 {
		// The namespace will outlast this sync, so its conditions should show that it is not content that holds it.
		var err error
		ns, err = c.report(ctx, ns, o)
		if err != nil {
			return err
		}
	}
	if len(others) < len(ns.Spec.Finalizers) {
		finalized := *ns
		finalized.Spec.Finalizers = others
		if _, err := c.api.Sub("finalize").Update(ctx, &finalized); client.IgnoreGone(err) != nil {
			return fmt.Errorf("remove the finalizer: %w", err)
		}
		loop.Log(ctx).Info("emptied the namespace")
	}
	c.deletions.Delete(ns.Name)
	return nil
}
