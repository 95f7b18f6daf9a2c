package propagation

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// outcome is how far the members have followed a plan.
type outcome struct {
	record placement.Record
	report kinds.Report
	lost   sets.Set[string]
	// current means that each member that is not lost holds the present spec.
	current bool
	// underway, if it is ahead, is until when an order that was just given need not be reported.
	underway time.Time
}

// state is one member's line of the report.
type state struct {
	text string
	// reason is empty if all is well.
	reason string
	// behind means that it does not hold what it should.
	behind bool
}

// dispatch gives each member its order, and sums up where they stand.
func (p *pass) dispatch(next plan, copies map[string]*kinds.Object) outcome {
	out := outcome{record: next.record, lost: next.lost, current: true}
	adopt := p.Adopt || p.obj.GetAnnotations()[v1alpha1.AdoptAnnotation] == "true"
	var lines []string
	for _, m := range p.world.members {
		entry, recorded := next.record.Members[m.Name]
		var s state
		switch want := copies[m.Name]; {
		case want != nil:
			if !p.old.Holds(m.Name) {
				p.desk.update(p.key, m.Name, func(e *errand) { e.untried = true })
			}
			s = p.send(&out, m.Name, &order{want: want, adopt: adopt, scaled: next.scaled.Has(m.Name)})
		case entry.Leaving || !recorded && p.stray(m.Name):
			s = p.recall(&out, m.Name)
			s.behind = false
		default:
			p.desk.give(p.key, m.Name, nil)
			s = state{text: strings.ToLower(cmp.Or(entry.Ended, "not started"))}
		}
		if next.lost.Has(m.Name) || entry.Lost {
			s = state{text: errUnreachable.Error(), reason: reasonAway}
			if entry.Lost {
				s.text += ", failed over"
				p.warn(reasonFailover, "%s has been unreachable for %v; its share starts elsewhere", m.Name, p.FailoverAfter)
			}
		}
		if recorded {
			lines = append(lines, m.Name+": "+s.text)
			out.report.Reason, out.current = cmp.Or(out.report.Reason, s.reason), out.current && !s.behind
		}
	}
	if unplaced := p.unplaced(next.record); unplaced != "" {
		p.warn(reasonUnplaced, "%s", unplaced)
		lines, out.report.Reason = append(lines, unplaced), reasonUnplaced
	}
	out.report = kinds.Report{OK: out.report.Reason == "", Reason: cmp.Or(out.report.Reason, reasonPlaced), Message: strings.Join(lines, "; ")}
	return out
}

func (p *pass) unplaced(record placement.Record) string {
	switch {
	case len(record.Members) == 0:
		return "no ready member is selected and has room"
	case record.Unplaced > 0:
		return fmt.Sprintf("no member has room for %d of the replicas", record.Unplaced)
	}
	return ""
}

// send orders a copy, unless the member holds it already or cannot be seen.
func (p *pass) send(out *outcome, member string, o *order) state {
	seen := p.seen[member]
	var s state
	switch {
	case seen.err != nil:
		s = p.unseen(seen)
	case seen.copy != nil && seen.copy.GetDeletionTimestamp() != nil:
		s = state{text: "the old copy is being deleted", reason: reasonPending, behind: true}
	case p.desk.holds(p.key, member, seen.copy, o.want):
		s = state{text: p.kind.Summary(seen.copy)}
	case seen.copy == nil && !o.adopt && seen.link.taken(p.kind, p.key):
		s = p.conflict(member)
	default:
		return p.follow(out, member, o, "applying")
	}
	p.desk.give(p.key, member, nil)
	return s
}

// recall orders a copy's removal. That needs no watch, since only a live read proves it.
func (p *pass) recall(out *outcome, member string) state {
	if seen := p.seen[member]; seen.link == nil {
		p.desk.give(p.key, member, &order{})
		return p.unseen(seen)
	}
	return p.follow(out, member, &order{}, "deleting")
}

func (p *pass) unseen(seen sighting) state {
	s := state{text: seen.err.Error(), reason: reasonAway, behind: true}
	switch _, answered := errors.AsType[*apierrors.StatusError](seen.err); {
	case errors.Is(seen.err, errConnecting):
		s.reason = reasonPending
	case answered:
		s.text, s.reason = brief(seen.err), reasonFailed
		p.warn(reasonFailed, "%s: %s", seen.Name, s.text)
	default:
		s.text = errUnreachable.Error()
	}
	return s
}

func (p *pass) conflict(member string) state {
	if p.kind.name == kinds.Namespaces {
		return state{text: "has the namespace already"}
	}
	p.warn(reasonConflict, "%s %v, which is left alone; the annotation %s=true takes it over", member, errTaken, v1alpha1.AdoptAnnotation)
	return state{text: errTaken.Error(), reason: reasonConflict, behind: true}
}

// follow gives an order, and returns what has become of it so far.
func (p *pass) follow(out *outcome, member string, o *order, doing string) state {
	e := p.desk.give(p.key, member, o)
	if !e.gone {
		p.env.Wake(memberKey(p.key, member))
	}
	// A namespace that is missing, say, is usually on its way.
	passing := e.err == nil || reconcile.Outdated(e.err)
	switch until := e.overdue(p.seen[member].link.lastDelivery()); {
	case errors.Is(e.err, errTaken):
		return p.conflict(member)
	case passing && until.After(p.now):
		if until.After(out.underway) {
			out.underway = until
		}
	case e.err != nil:
		p.warn(reasonFailed, "%s: %s", member, brief(e.err))
		return state{text: brief(e.err), reason: reasonFailed, behind: true}
	}
	return state{text: doing, reason: reasonPending, behind: true}
}

// brief words a member's failure. Those of the network differ each time, and would be reported without end.
func brief(err error) string {
	const longest = 300
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return "no answer"
	}
	text := status.Error()
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
