package propagation

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	fieldManager = "flyball-federation"
	// memberTimeout leaves room for the slowest admission webhook.
	memberTimeout = 35 * time.Second
	// noVersion is a resourceVersion that no object has. An apply that demands it can create, and cannot overwrite.
	noVersion = "1"
)

var errTaken = errors.New("has an object of its own by this name")

// deliver carries out a member's order, and tells the hub's sync if the outcome is news.
func (c *controller) deliver(ctx context.Context, k *hubKind, key loop.Key, s *site) error {
	if s == nil || s.link == nil {
		return nil
	}
	before := c.desk.errand(key, s.Name)
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	d := delivery{controller: c, kind: k, key: key, site: s, api: client.For(s.link.Client, kind.Unstructured(k.resource))}
	if err := d.readLeftover(ctx, before.leftover); err != nil || before.order == nil || before.gone {
		return err
	}
	if left := c.namespaceWait(key, s, before); left > 0 {
		c.env.WakeAfter(memberKey(key, s.Name), left)
		return nil
	}
	c.desk.update(key, s.Name, func(e *errand) {
		if e.order == before.order && e.begun.IsZero() {
			e.begun = time.Now()
		}
	})
	var gone bool
	var err error
	if before.order.want == nil {
		gone, err = d.remove(ctx)
	} else {
		err = d.apply(ctx, before.order, before.untried)
	}
	if err == nil {
		s.link.noteDelivery()
	}
	c.desk.update(key, s.Name, func(e *errand) {
		if e.untried = false; e.order == before.order {
			e.gone, e.err = gone, err
		}
	})
	if gone || (err == nil) != (before.err == nil) || err != nil && brief(err) != brief(before.err) {
		c.env.Wake(key)
	}
	if k.name == kinds.Namespaces {
		c.wakeContents(key.Name, s.Name)
	}
	if errors.Is(err, errTaken) {
		return nil
	}
	return err
}

// namespaceWait returns how long a copy is held back because its namespace is on its way to the member, which would refuse it.
func (c *controller) namespaceWait(key loop.Key, s *site, waiting errand) time.Duration {
	namespaces := c.world.Load().kinds[kinds.Namespaces]
	ns := namespaces.get("", key.Namespace)
	if waiting.order.want == nil || ns == nil || key.Namespace == metav1.NamespaceDefault || s.look(namespaces, namespaces.key(ns)).copy != nil {
		return 0
	}
	switch e := c.desk.errand(namespaces.key(ns), s.Name); {
	case e.err != nil || e.accepted != acceptance{} || s.link.taken(namespaces, namespaces.key(ns)):
	case e.order != nil:
		return time.Until(e.overdue(s.link.lastDelivery()))
	case !held(ns) || c.env.Owns(namespaces.key(ns)) && recordOf(ns).Holds(s.Name):
		// Of a namespace in another range it is not known here whether the member has one of its own.
		return time.Until(waiting.given.Add(patience))
	}
	return 0
}

// wakeContents wakes the deliveries that may have awaited a namespace.
func (c *controller) wakeContents(namespace, member string) {
	for _, k := range c.world.Load().kinds {
		for _, obj := range k.in(namespace) {
			c.env.Wake(memberKey(k.key(obj), member))
		}
	}
}

type delivery struct {
	*controller
	kind *hubKind
	key  loop.Key
	site *site
	api  client.Objects[*kinds.Object]
}

// read returns the member's object of the name, or nil, and whether it is a copy of this hub's.
func (d delivery) read(ctx context.Context) (obj *kinds.Object, ours bool, err error) {
	if obj, err = d.api.Get(ctx, d.key.Namespace, d.key.Name); err != nil {
		return nil, false, client.IgnoreGone(err)
	}
	return obj, obj.GetLabels()[kinds.HubLabel] == d.hubID, nil
}

// apply reads an object that the watch does not show. A name that is new to the member is nearly always free, so
// with untried it first sends an apply that can only create.
func (d delivery) apply(ctx context.Context, o *order, untried bool) error {
	have := d.site.look(d.kind, d.key).copy
	if have != nil {
		return d.write(ctx, o, have)
	}
	if untried && !d.env.Client.Dry() {
		if err := d.write(ctx, o, nil); !apierrors.IsConflict(err) {
			return err
		}
	}
	have, ours, err := d.read(ctx)
	if err != nil {
		return err
	}
	if have != nil && !ours && !o.adopt {
		d.site.link.watchForeign(d.kind)
		return errTaken
	}
	return d.write(ctx, o, have)
}

// write brings the member's object, which is nil if there is none, in line with the order.
func (d delivery) write(ctx context.Context, o *order, have *kinds.Object) error {
	want := kinds.Draft(o.want)
	replicas := kinds.Int(have, "spec", "replicas")
	if o.scaled && replicas > 0 {
		kinds.SetSpec(want, "replicas", replicas)
	}
	if have != nil && have.GetDeletionTimestamp() != nil || d.desk.holds(d.key, d.site.Name, have, want) {
		return nil
	}
	config := kinds.Draft(want)
	switch {
	case have == nil:
		config.SetResourceVersion(noVersion)
	case o.scaled:
		config.SetResourceVersion(have.GetResourceVersion())
		fallthrough
	default:
		config.SetUID(have.GetUID())
	}
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	stored, err := d.api.Apply(ctx, want, fieldManager, text)
	if err != nil {
		return err
	}
	d.desk.update(d.key, d.site.Name, func(e *errand) { e.accepted = accept(stored, want) })
	// An apply that changed nothing wakes nothing.
	d.env.WakeAfter(d.key, gather)
	loop.Log(ctx).Info("applied a copy")
	return nil
}

// remove deletes the copy, and reports whether a read has shown it to be gone.
func (d delivery) remove(ctx context.Context) (gone bool, _ error) {
	obj, ours, err := d.read(ctx)
	if err != nil || !ours || obj.GetDeletionTimestamp() != nil {
		return err == nil && !ours, err
	}
	// Without a policy, a Job would leave its pods behind.
	if err := d.api.Delete(ctx, obj, client.Propagation(metav1.DeletePropagationBackground)); err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	loop.Log(ctx).Info("deleted a copy")
	_, ours, err = d.read(ctx)
	return err == nil && !ours, err
}
