package propagation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// quietUntil is when the last delivery that is under way becomes overdue. Until then none need be reported.
	quietUntil time.Time
	staging    *staging
}

// memberStatus is one member's line of the report.
type memberStatus struct {
	text string
	// reason is empty if all is well.
	reason string
	// behind means that the member does not hold what it should.
	behind bool
}

// dispatch sets each member's desired state, and sums up how far they have come.
func (s *hubSync) dispatch(next plan, copies map[string]*kinds.Object) outcome {
	out := outcome{record: next.record, lost: next.lost, current: true, staging: next.staging}
	adopt := s.adopts()
	var lines []string
	for _, m := range s.snapshot.members {
		entry, recorded := next.record.Members[m.Name]
		_, wasRecorded := s.oldRecord.Members[m.Name]
		rescale, untouched := next.untouched[m.Name]
		var status memberStatus
		switch want := copies[m.Name]; {
		case want != nil:
			if !s.oldRecord.Holds(m.Name) {
				s.deliveries.update(s.key, m.Name, func(d *delivery) { d.untried = true })
			}
			blind := s.kind.Serves() && s.observed[m.Name].copy == nil
			status = s.requestCopy(&out, m.Name, &desiredState{copy: want, adopt: adopt, scaled: next.scaled.Has(m.Name), blind: blind})
		case untouched:
			status = s.requestScale(&out, m.Name, rescale)
		case entry.Leaving:
			status = s.requestDeparture(&out, m.Name, next.deleteData)
		case wasRecorded && !recorded && s.deliveries.get(s.key, m.Name).gone:
			// The proof that the copy is gone is kept until the hub stores a record without the member.
		default:
			s.deliveries.setDesired(s.key, m.Name, nil)
			status = memberStatus{text: strings.ToLower(cmp.Or(entry.Ended, "not started"))}
		}
		status = s.withOwnScaler(m.Name, status)
		if entry.Waits && !status.behind {
			status.text += ", waits for its turn to roll out"
			status.reason = cmp.Or(status.reason, reasonPending)
		}
		if awaited := next.staging.awaited(m.Name); awaited != "" {
			status.text += ", " + awaited
			status.reason = cmp.Or(status.reason, reasonPending)
		}
		if entry.Leaving {
			status = leavingStatus(status, entry.Stays)
			status.behind = next.outdated.Has(m.Name)
		}
		if next.lost.Has(m.Name) || entry.Lost {
			status = memberStatus{text: errUnreachable.Error(), reason: reasonUnreachable}
		}
		if entry.Lost && (next.divided || s.kind.Division == kinds.Budget) && !next.record.Each {
			status.text += ", failed over"
			s.warn(reasonFailover, "%s has been unreachable for %v; its share starts elsewhere", m.Name, s.FailoverAfter)
		}
		if recorded {
			lines = append(lines, m.Name+": "+status.text)
			out.report.Reason = cmp.Or(out.report.Reason, status.reason)
			out.current = out.current && !status.behind
		}
	}
	if unplaced := describeUnplaced(next.record); unplaced != "" && !next.unplacedIsFine {
		s.warn(reasonUnplaced, "%s", unplaced)
		if len(next.record.Holders()) == 0 {
			lines = slices.Insert(lines, 0, unplaced)
		} else {
			lines = append(lines, unplaced)
		}
		out.report.Reason = reasonUnplaced
	}
	if next.staging.halt() != "" {
		out.report.Reason = reasonHalted
	}
	out.report = kinds.Report{OK: out.report.Reason == "", Reason: cmp.Or(out.report.Reason, reasonPlaced), Message: strings.Join(lines, "; ")}
	return out
}

// leavingStatus adds to the line of a member that is no longer selected why it still has its copy.
func leavingStatus(status memberStatus, stays placement.Reason) memberStatus {
	switch stays {
	case placement.NowhereToGo:
		status.text += ", stays since it has nowhere to go"
		status.reason = cmp.Or(status.reason, reasonUnplaced)
	case placement.AwaitsReplacement:
		status.text += ", stays until its replacement is available"
		status.reason = cmp.Or(status.reason, reasonPending)
	case placement.InUse:
		status.text += ", stays while pods may need it"
		status.reason = cmp.Or(status.reason, reasonPending)
	case placement.HoldsData:
		status.text += ", stays since it holds data"
	}
	return status
}

func describeUnplaced(record placement.Record) string {
	switch {
	case len(record.Holders()) == 0:
		return "no ready member is selected and has room"
	case record.Unplaced > 0:
		return fmt.Sprintf("no member has room for %d of the replicas", record.Unplaced)
	}
	return ""
}

// requestCopy asks for a delivery, unless the member holds the copy already or cannot be seen.
func (s *hubSync) requestCopy(out *outcome, member string, desired *desiredState) memberStatus {
	seen := s.observed[member]
	var status memberStatus
	switch {
	case seen.err != nil:
		status = s.unobservedStatus(seen)
	case seen.copy != nil && seen.copy.GetDeletionTimestamp() != nil:
		status = memberStatus{text: "the old copy is being deleted", reason: reasonPending, behind: true}
	case s.deliveries.upToDate(s.key, member, seen.copy, s.leftToOwnScaler(seen, desired.copy)):
		status = s.summary(seen)
	case seen.copy == nil && !desired.adopt && seen.conn.nameTaken(s.kind, s.key):
		status = s.conflictStatus(member)
	default:
		return s.request(out, member, desired, "applying")
	}
	s.deliveries.setDesired(s.key, member, nil)
	return status
}

// requestScale asks for a copy to stay as it is, but for what rescale, unless nil, makes of its scaleFields.
func (s *hubSync) requestScale(out *outcome, member string, rescale func(*kinds.Object)) memberStatus {
	seen := s.observed[member]
	var status memberStatus
	switch changed := s.rescaled(seen, rescale); {
	case seen.err != nil:
		status = s.unobservedStatus(seen)
	case seen.copy == nil:
		status = memberStatus{text: "has no copy", reason: reasonPending, behind: true}
	case len(changed) == 0:
		status = memberStatus{text: s.kind.Summary(seen.copy)}
	default:
		return s.request(out, member, &desiredState{copy: seen.copy, only: changed}, "scaling")
	}
	s.deliveries.setDesired(s.key, member, nil)
	return status
}

// requestRemoval asks for the copy of a deleted object to be deleted.
func (s *hubSync) requestRemoval(out *outcome, member string) memberStatus {
	return s.requestAbsence(out, member, &desiredState{})
}

// requestDeparture asks for the copy to leave a member that is no longer to hold it.
func (s *hubSync) requestDeparture(out *outcome, member string, deleteData bool) memberStatus {
	seen := s.observed[member]
	d := departure{asked: true, unseen: seen.err == nil && seen.copy == nil, deleteData: deleteData}
	status := s.requestAbsence(out, member, &desiredState{departure: d})
	if status.reason == reasonPending && s.deliveries.get(s.key, member).inUse {
		return memberStatus{text: "in place"}
	}
	return status
}

// requestAbsence needs no watch, since only a live read proves that there is no copy.
func (s *hubSync) requestAbsence(out *outcome, member string, desired *desiredState) memberStatus {
	if seen := s.observed[member]; seen.conn == nil {
		s.deliveries.setDesired(s.key, member, desired)
		return s.unobservedStatus(seen)
	}
	return s.request(out, member, desired, "deleting")
}

func (s *hubSync) unobservedStatus(seen observation) memberStatus {
	_, answered := errors.AsType[*apierrors.StatusError](seen.err)
	switch {
	case errors.Is(seen.err, errConnecting):
		return memberStatus{text: errConnecting.Error(), reason: reasonPending, behind: true}
	case answered:
		return s.failedStatus(seen.Name, seen.err)
	}
	return memberStatus{text: errUnreachable.Error(), reason: reasonUnreachable, behind: true}
}

func (s *hubSync) failedStatus(member string, err error) memberStatus {
	s.warn(reasonFailed, "%s: %s", member, describeFailure(err))
	return memberStatus{text: describeFailure(err), reason: reasonFailed, behind: true}
}

func (s *hubSync) conflictStatus(member string) memberStatus {
	if s.kind.name == kinds.Namespaces {
		return memberStatus{text: "has the namespace already"}
	}
	s.warn(reasonConflict, "%s %v, which is left alone; %s", member, errNameTaken, s.adoptionRemedy())
	return memberStatus{text: errNameTaken.Error(), reason: reasonConflict, behind: true}
}

// request sets the desired state, wakes the member's key, and returns how far the delivery has come.
func (s *hubSync) request(out *outcome, member string, desired *desiredState, activity string) memberStatus {
	d := s.deliveries.setDesired(s.key, member, desired)
	if !d.gone {
		s.env.Wake(memberKey(s.key, member))
	}
	// A conflict or a missing namespace usually mends itself.
	hopeful := d.err == nil || reconcile.Outdated(d.err)
	overdueAt := d.overdueAt(s.observed[member].conn.lastProgress())
	switch {
	case errors.Is(d.err, errNameTaken):
		return s.conflictStatus(member)
	case hopeful && overdueAt.After(s.now) && !d.inUse:
		if overdueAt.After(out.quietUntil) {
			out.quietUntil = overdueAt
		}
	case d.err != nil:
		return s.failedStatus(member, d.err)
	}
	return memberStatus{text: activity, reason: reasonPending, behind: true}
}

// refusalOf words the first of the errors that is a member's lasting answer, or returns "".
func refusalOf(errs ...error) string {
	for _, err := range errs {
		if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !reconcile.Outdated(err) {
			return describeFailure(err)
		}
	}
	return ""
}

// describeFailure words an error for the report. Network errors differ each time, and would cause writes without end.
func describeFailure(err error) string {
	const longest = 300
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return "no answer"
	}
	text := grantRemedy(status) + status.Error()
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
