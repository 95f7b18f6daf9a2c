package propagation

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// pass is one sync of an object on the hub.
type pass struct {
	*controller
	world *world
	kind  *hubKind
	key   loop.Key
	now   time.Time

	// obj is the object, as last written.
	obj      *kinds.Object
	old      placement.Record
	seen     map[string]sighting
	warnings sets.Set[warning]
}

// warning is an Event that is recorded once, for as long as it stays true.
type warning struct{ reason, message string }

// Reasons of warnings and of the condition.
const (
	reasonPlaced    = "Placed"
	reasonPending   = "Pending"
	reasonAway      = "MemberUnreachable"
	reasonFailover  = "FailedOver"
	reasonFailed    = "CopyFailed"
	reasonConflict  = "Conflict"
	reasonUnplaced  = "Unplaced"
	reasonInvalid   = "InvalidPlacement"
	reasonRefused   = "NotFederated"
	reasonRemoving  = "WaitingForMembers"
	reasonBadStatus = "StatusRefused"
)

func (p *pass) warn(reason, format string, args ...any) {
	p.warnings.Insert(warning{reason, fmt.Sprintf(format, args...)})
}

func (p *pass) announce() {
	p.desk.edit(p.key, func(f *file) {
		for w := range p.warnings.Difference(f.warned) {
			p.env.Event(p.obj, corev1.EventTypeWarning, w.reason, w.message)
		}
		f.warned = p.warnings
	})
}

func (p *pass) wakeAfter(wait time.Duration) {
	if wait > 0 {
		p.env.WakeAfter(p.key, wait)
	}
}

func (p *pass) run(ctx context.Context) (err error) {
	needed := sets.New[string]()
	dependents := p.world.dependents(p.key)
	for _, workload := range dependents {
		needed = needed.Union(sets.KeySet(recordOf(workload).Members))
	}
	if p.obj = p.kind.get(p.key.Namespace, p.key.Name); p.obj == nil && len(dependents) > 0 && p.kind.names != nil {
		if p.obj, err = p.kind.fetch(ctx, p.key); err != nil {
			return err
		}
	}
	if p.obj == nil || !held(p.obj) && p.obj.GetDeletionTimestamp() != nil {
		p.desk.forget(p.key)
		return nil
	}
	p.desk.open(p.key, p.obj.GetUID())
	p.old = recordOf(p.obj)

	own := p.federatedInItself()
	if !held(p.obj) && (p.hubOnly() || !own && len(dependents) == 0) {
		if v1alpha1.OptsIn(p.obj) && p.HubOnly(p.key.Namespace) {
			p.warn(reasonRefused, "nothing in the namespace %s is ever federated", p.key.Namespace)
		}
		return nil
	}
	if !held(p.obj) && len(p.world.members) == 0 {
		if !p.Dedicated {
			p.warn(reasonUnplaced, "no cluster has joined")
		}
		return nil
	}
	if isDependency(p.kind.name) && !own && !needed.IsSuperset(sets.KeySet(p.old.Members)) {
		// The mark that an orphaned workload leaves comes by another watch than the news that it has gone.
		live, err := p.kind.api.Get(ctx, p.key.Namespace, p.key.Name)
		if err != nil || live.GetResourceVersion() != p.obj.GetResourceVersion() {
			return client.IgnoreGone(err)
		}
	}
	p.lookAround()
	switch {
	case p.obj.GetDeletionTimestamp() != nil:
		return p.finalize(ctx)
	case p.hubOnly() || !own && len(dependents) == 0:
		return p.withdraw(ctx)
	}
	if wait := p.doubtLeftovers(); wait > 0 {
		p.wakeAfter(wait)
		return nil
	}
	if refusal, err := p.refusal(ctx); err != nil || refusal != "" {
		if err != nil {
			return err
		}
		return p.freeze(ctx, reasonRefused, refusal)
	}
	return p.place(ctx, own, needed)
}

func (p *pass) lookAround() {
	p.seen = map[string]sighting{}
	for _, s := range p.world.members {
		p.seen[s.Name] = s.look(p.kind, p.key)
	}
}

// stray reports whether the member has a copy of this very object. It may without a record, as after `kubectl replace`.
func (p *pass) stray(member string) bool {
	c := p.seen[member].copy
	return c != nil && c.GetAnnotations()[kinds.SourceAnnotation] == string(p.obj.GetUID())
}

// freeze leaves every member as it is, and says why. The status still follows them.
func (p *pass) freeze(ctx context.Context, reason, message string) error {
	p.warn(reason, "%s", message)
	for name := range p.seen {
		p.desk.give(p.key, name, nil)
	}
	if !held(p.obj) {
		return nil
	}
	return p.publish(ctx, outcome{record: p.old, report: kinds.Report{Reason: reason, Message: message}})
}
