package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// federatedReport is the rollouts of some objects of a hub.
type federatedReport struct {
	// Phase is the one of theirs that most needs somebody.
	Phase   stages.Phase   `json:"phase"`
	Objects []objectReport `json:"objects"`
}

type objectReport struct {
	Object    string       `json:"object"`
	Namespace string       `json:"namespace,omitempty"`
	Phase     stages.Phase `json:"phase"`
	Message   string       `json:"message,omitempty"`
	// Revision is 0 without stages, and Good are those that undo can go back to.
	Revision int64          `json:"revision,omitempty"`
	Good     []int64        `json:"good,omitempty"`
	Members  []memberReport `json:"members"`

	// frozen means that something other than the stages stops it, which neither undo nor resume mends.
	frozen bool
}

type memberReport struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision,omitempty"`
	State    string `json:"state"`
}

// urgency orders the phases. What goes on by itself outranks what waits, so that it is followed to its end.
var urgency = []stages.Phase{stages.Complete, stages.Paused, stages.WaitingForApproval, stages.Soaking, stages.Progressing, stages.Halted}

func (f *federated) status(ctx context.Context) (report, error) {
	objects, err := f.read(ctx)
	if err != nil {
		return nil, err
	}
	all := federatedReport{Phase: stages.Complete}
	for _, o := range objects {
		r := reportOn(o)
		if o.staged && o.frozen() == "" {
			edited, err := f.edited(ctx, o)
			if err != nil {
				return nil, err
			}
			if edited {
				r.Phase, r.Message = stages.Progressing, "the last edit has no revision yet"
			}
		}
		all.Objects = append(all.Objects, r)
		if slices.Index(urgency, r.Phase) > slices.Index(urgency, all.Phase) {
			all.Phase = r.Phase
		}
	}
	return all, nil
}

// frozen returns why no edit reaches the members, as when the object's rules cannot be read, or "".
func (o hubObject) frozen() string {
	if lines, general := kinds.ReadReport(o.obj, o.record()); len(lines) == 0 {
		return general
	}
	return ""
}

func reportOn(o hubObject) objectReport {
	r := objectReport{Object: o.String(), Namespace: o.obj.GetNamespace(), Phase: stages.Complete}
	record := o.record()
	lines, _ := kinds.ReadReport(o.obj, record)
	for _, name := range slices.Sorted(maps.Keys(record.Members)) {
		m := memberReport{Name: name, State: cmp.Or(lines[name], "nothing is reported")}
		if o.staged && record.Holds(name) {
			m.Revision = o.state.Of(name).Number
		}
		r.Members = append(r.Members, m)
	}
	if o.staged {
		r.Phase, r.Message, r.Revision = cmp.Or(o.state.Phase, stages.Progressing), o.state.Message, o.state.Target().Number
		for _, revision := range o.state.Revisions {
			if revision.Good {
				r.Good = append(r.Good, revision.Number)
			}
		}
	}
	k := kinds.For(o.resource.String())
	switch {
	case o.frozen() != "":
		r.Phase, r.Message, r.frozen = stages.Halted, o.frozen(), true
	case o.staged && (r.Phase != stages.Complete || r.Revision > 1):
	case len(record.Members) == 0:
		r.Phase, r.Message = stages.Progressing, "it has not been placed yet"
	case k.Serves() && k.Pods(o.obj).Observed && !kinds.StalledSince(o.obj).IsZero():
		r.Phase, r.Message = stages.Halted, "a member has passed the Deployment's progress deadline"
	case k.Serves() && (!kinds.Updated(o.obj) || !k.Pods(o.obj).AllAvailable()):
		r.Phase, r.Message = stages.Progressing, "waiting for the pods"
	}
	return r
}

func (r federatedReport) underWay() bool {
	return r.Phase == stages.Progressing || r.Phase == stages.Soaking
}

func (r federatedReport) exitStatus() error {
	switch r.Phase {
	case stages.Complete:
		return nil
	case stages.Halted:
		return stopped
	}
	return unfinished
}

func (o objectReport) headline() string {
	line := o.Object
	if o.Revision > 0 {
		line += fmt.Sprintf(", revision %d", o.Revision)
	}
	line += ": " + string(o.Phase)
	if o.Message != "" {
		line += ": " + o.Message
	}
	return line
}

func (m memberReport) revision() string {
	if m.Revision == 0 {
		return "-"
	}
	return strconv.FormatInt(m.Revision, 10)
}

func (r federatedReport) progress() (lines []string) {
	for _, o := range r.Objects {
		lines = append(lines, o.headline())
		for _, m := range o.Members {
			lines = append(lines, fmt.Sprintf("  %s in %s, revision %s: %s", o.Object, m.Name, m.revision(), m.State))
		}
	}
	return lines
}

func (r federatedReport) text(page *output.Page) {
	for i, o := range r.Objects {
		if i > 0 {
			page.Line("")
		}
		page.Line("%s", o.headline())
		var rows [][]string
		for _, m := range o.Members {
			rows = append(rows, []string{m.Name, m.revision(), m.State})
		}
		page.Table([]string{"MEMBER", "REVISION", "STATE"}, rows)
		subject := o.Object
		if o.Namespace != "" {
			subject += " -n " + o.Namespace
		}
		switch {
		case o.Phase == stages.Halted && o.Revision > 0 && !o.frozen:
			page.Line("Next: flyball why %s, or flyball rollout undo %[1]s, or flyball rollout resume %[1]s", subject)
		case o.Phase == stages.Halted:
			page.Line("Next: flyball why %s", subject)
		case o.Phase == stages.Paused:
			page.Line("Next: flyball rollout resume %s", subject)
		case o.Phase == stages.WaitingForApproval:
			page.Line("Next: flyball rollout approve %s, or flyball rollout undo %[1]s", subject)
		}
	}
}
