package propagation

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	fieldManager = kinds.FieldManager
	// memberTimeout leaves room for the slowest admission webhook.
	memberTimeout = 35 * time.Second
)

var errNameTaken = errors.New("has an object of its own by this name")

// memberSync is one sync of an object in one member.
type memberSync struct {
	*controller
	kind *hubKind
	// key is the hub's.
	key    loop.Key
	member *memberCluster
	// api writes, as the Namespace's account if it has one. reader always has federation's own rights, so that an account
	// that may do nothing holds up no deletion of what it never made.
	api, reader client.Objects[*kinds.Object]
}

func (c *controller) syncMember(ctx context.Context, k *hubKind, key loop.Key, m *memberCluster) error {
	if m == nil || m.conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	s := memberSync{controller: c, kind: k, key: key, member: m, reader: client.For(m.conn.Client, kind.Unstructured(k.resource))}
	s.api = s.reader
	// Without the Namespace's rules no copy is made or updated. One is only scaled, or deleted with its original.
	if bound, err := s.bound(); err == nil && bound.Account != "" {
		writer, err := m.conn.actingAs(serviceaccount.MakeUsername(key.Namespace, bound.Account))
		if err != nil {
			return err
		}
		s.api = client.For(writer, kind.Unstructured(k.resource))
	}
	return s.run(ctx)
}

// run brings the member to its desired state, and wakes the hub's key if the result is new.
func (s memberSync) run(ctx context.Context) error {
	before := s.deliveries.get(s.key, s.member.Name)
	if err := s.checkLeftover(ctx, before.leftover); err != nil {
		return err
	}
	if err := s.readAdoptable(ctx, before.adoptable); err != nil {
		return err
	}
	if before.desired == nil || before.gone {
		return nil
	}
	if left := s.namespaceWait(before.attempt); left > 0 {
		s.env.WakeAfter(memberKey(s.key, s.member.Name), left)
		return nil
	}
	s.update(func(d *delivery) {
		if d.desired == before.desired && d.sent.IsZero() {
			d.sent = time.Now()
		}
	})
	var gone bool
	var err error
	switch {
	case before.desired.copy == nil:
		gone, err = s.removeUnlessNewer(ctx, before.attempt)
	case before.desired.only != nil:
		err = s.rescale(ctx, before.desired.only)
	default:
		err = s.apply(ctx, before.desired, before.untried)
	}
	if err == nil {
		s.member.conn.noteProgress()
	}
	s.update(func(d *delivery) {
		d.untried = false
		if err != nil {
			d.reduction = reduction{}
		}
		if d.desired == before.desired {
			d.gone = gone
			d.err = err
		}
	})
	if gone || !sameFailure(err, before.err) {
		s.env.Wake(s.key)
	}
	if s.kind.name == kinds.Namespaces {
		s.wakeContents(s.key.Name, s.member.Name)
	}
	if errors.Is(err, errNameTaken) {
		return nil
	}
	return err
}

func (s memberSync) update(change func(*delivery)) { s.deliveries.update(s.key, s.member.Name, change) }

// sameFailure reports whether two results, either of which may be nil, would be reported alike.
func sameFailure(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return describeFailure(a) == describeFailure(b)
}

// namespaceWait returns how long a copy is held back because its namespace is on its way to the member, which would refuse it.
func (s memberSync) namespaceWait(waiting attempt) time.Duration {
	namespaces := s.snapshot.Load().kinds[kinds.Namespaces]
	ns := namespaces.get("", s.key.Namespace)
	if waiting.desired.copy == nil || ns == nil || s.key.Namespace == metav1.NamespaceDefault {
		return 0
	}
	nsKey := namespaces.key(ns)
	if s.member.observe(namespaces, nsKey).copy != nil {
		return 0
	}
	d := s.deliveries.get(nsKey, s.member.Name)
	concluded := d.err != nil || d.accepted != comparison{} || s.member.conn.nameTaken(namespaces, nsKey)
	// If the namespace is in another range, this instance cannot tell whether the member has one of its own.
	plannedHere := s.env.Owns(nsKey) && recordOf(ns).Holds(s.member.Name)
	switch {
	case concluded:
		return 0
	case d.desired != nil:
		return time.Until(d.overdueAt(s.member.conn.lastProgress()))
	case !hasFinalizer(ns) || plannedHere:
		return time.Until(waiting.queued.Add(reportDelay))
	}
	return 0
}

// wakeContents wakes the deliveries that may have awaited a namespace.
func (c *controller) wakeContents(namespace, member string) {
	for _, k := range c.snapshot.Load().kinds {
		for _, obj := range k.in(namespace) {
			c.env.Wake(memberKey(k.key(obj), member))
		}
	}
}

// read returns the member's object of the name, or nil, and whether it is a copy of this hub's.
func (s memberSync) read(ctx context.Context) (_ *kinds.Object, ours bool, _ error) {
	obj, err := s.reader.Get(ctx, s.key.Namespace, s.key.Name)
	if err != nil {
		return nil, false, client.IgnoreGone(err)
	}
	return obj, obj.GetLabels()[kinds.HubLabel] == s.hubID, nil
}

// apply writes the desired copy. If the watch shows no copy, the member may have an object of its own, so apply reads
// first. A name that is new to the member is nearly always free, so with untried it tries to create before that.
func (s memberSync) apply(ctx context.Context, desired *desiredState, untried bool) error {
	if have := s.member.observe(s.kind, s.key).copy; have != nil {
		return s.write(ctx, desired, have)
	}
	if untried {
		if err := s.write(ctx, desired, nil); !apierrors.IsConflict(err) {
			return err
		}
	}
	have, ours, err := s.read(ctx)
	if err != nil {
		return err
	}
	if have != nil && !ours && !desired.adopt {
		s.member.conn.watchForeign(s.kind)
		return errNameTaken
	}
	return s.write(ctx, desired, have)
}

// write brings the member's object to the desired state. If have is nil it can only create.
func (s memberSync) write(ctx context.Context, desired *desiredState, have *kinds.Object) error {
	want := kinds.Draft(desired.copy)
	if replicas := kinds.Int(have, "spec", "replicas"); desired.leavesReplicas(replicas) {
		kinds.SetSpec(want, "replicas", replicas)
	}
	ownScaled, err := s.findOwnScaler(ctx, have, want)
	if err != nil {
		return err
	}
	if ownScaled != nil {
		have = ownScaled
		kinds.SetSpec(want, "replicas", kinds.Int(have, "spec", "replicas"))
	}
	ifUnchanged := desired.scaled || ownScaled != nil
	terminating := have != nil && have.GetDeletionTimestamp() != nil
	if terminating || s.deliveries.upToDate(s.key, s.member.Name, have, want) {
		return nil
	}
	ours := have != nil && have.GetLabels()[kinds.HubLabel] == s.hubID
	if err := s.checkBound(ours); err != nil {
		return err
	}
	if err := s.checkTarget(ctx, have, want); err != nil {
		return err
	}
	if have != nil && kinds.RevisionOf(have) > kinds.RevisionOf(want) {
		if ours {
			return nil // The hub's sync holds it once the watch shows it.
		}
		return errNewerOfOtherHub
	}
	if !s.beginWrite(desired) {
		return nil
	}
	var stored *kinds.Object
	defer func() { s.endWrite(stored, want) }()
	s.noteReduction(have, kinds.Int(want, "spec", "replicas"))
	if have != nil && (!ours || kinds.RevisionOf(have) == 0) {
		if have, err = s.takeOver(ctx, want, have, ifUnchanged); err != nil {
			return err
		}
	}
	applied, err := s.send(ctx, want, have, ifUnchanged)
	if err != nil {
		return err
	}
	stored = applied
	loop.Log(ctx).Info("applied a copy")
	return nil
}

// send applies want to the very object that have is. With ifUnchanged, that must not have changed since it was read.
func (s memberSync) send(ctx context.Context, want, have *kinds.Object, ifUnchanged bool) (*kinds.Object, error) {
	config := kinds.Draft(want)
	if have == nil {
		return s.api.ApplyNew(ctx, config, fieldManager)
	}
	config.SetUID(have.GetUID())
	if ifUnchanged {
		config.SetResourceVersion(have.GetResourceVersion())
	}
	text, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	return s.api.Apply(ctx, want, fieldManager, text)
}

// remove deletes the copy, and reports whether a read has shown it to be gone.
func (s memberSync) remove(ctx context.Context) (gone bool, _ error) {
	obj, ours, err := s.read(ctx)
	switch {
	case err != nil:
		return false, err
	case !ours:
		return true, nil
	case obj.GetDeletionTimestamp() != nil:
		return false, nil
	}
	// Without a policy, a Job would leave its pods behind.
	if err := s.api.Delete(ctx, obj, client.Propagation(metav1.DeletePropagationBackground)); client.IgnoreGone(err) != nil {
		return false, err
	}
	loop.Log(ctx).Info("deleted a copy")
	_, ours, err = s.read(ctx)
	return err == nil && !ours, err
}
