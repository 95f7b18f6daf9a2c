package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/composition/rollout"
)

// mostRows bounds a table of the text format.
const mostRows = 10

// definitionReport is the rollout of a definition's newest revision.
type definitionReport struct {
	rollout.Status
	definition definition
	// canUndo says that there is a spec to go back to, and that this may help.
	canUndo bool
}

func (d definition) status(ctx context.Context) (report, error) {
	obj, history, err := d.read(ctx)
	if err != nil {
		return nil, err
	}
	members, err := d.members(ctx, obj)
	if err != nil {
		return nil, err
	}
	target, _ := history.UndoTarget(obj)
	status := history.Observe(obj, members)
	// A spec that has its revision is not why the definition is refused.
	otherFault := status.Phase == rollout.Refused && history.Current(obj) != nil
	// What a nested instance holds may be the doing of its parent's definition.
	holdsForParent := func(m rollout.Member) bool { return m.Holding.Count > 0 && m.OuterStamp != "" }
	if status.Phase == rollout.Complete && slices.ContainsFunc(members, holdsForParent) {
		otherFault = true
	}
	return definitionReport{Status: status, definition: d, canUndo: target != nil && !otherFault}, nil
}

func (s definitionReport) underWay() bool {
	return s.Phase == rollout.Progressing || s.Phase == rollout.Soaking
}

func (s definitionReport) exitStatus() error {
	switch {
	case s.Phase == rollout.Halted || s.Phase == rollout.Refused:
		return stopped
	case s.Phase != rollout.Complete || len(s.Holds) > 0:
		return unfinished
	}
	return nil
}

func (s definitionReport) headline() string {
	line := fmt.Sprintf("%s: %s", s.Phase, s.Message)
	if s.Instances > 0 && s.Phase != rollout.Refused {
		line += fmt.Sprintf(" (%d of %d ready at it)", s.Ready, s.Instances)
	}
	return line
}

func (s definitionReport) progress() []string { return []string{s.headline()} }

func (s definitionReport) text(page *output.Page) {
	page.Line("%s", s.headline())
	if s.Pinned > 0 {
		page.Line("Left out for a pin: %s", output.Count(s.Pinned, "instance"))
	}
	var rows [][]string
	for _, a := range s.Awaited[:min(len(s.Awaited), mostRows)] {
		state := string(a.State)
		if a.Suspended {
			state = "suspended"
		}
		rows = append(rows, []string{a.Namespace, a.Name, state})
	}
	page.Table([]string{"NAMESPACE", "INSTANCE", "STATE"}, rows)
	if more := len(s.Awaited) - len(rows); more > 0 {
		page.Line("and %d more", more)
	}
	for _, hold := range s.Holds {
		page.Line("")
		page.Line("Held: %s", hold)
		heldTable(page, hold, mostRows)
	}
	if next := s.nextCommands(); len(next) > 0 {
		page.Line("")
		page.Line("Next: flyball %s %s", strings.Join(next, fmt.Sprintf(" %s, or flyball ", s.definition)), s.definition)
	}
}

// nextCommands returns those that can help.
func (s definitionReport) nextCommands() []string {
	var undo []string
	if s.canUndo {
		undo = []string{"rollout undo"}
	}
	switch {
	case s.Phase == rollout.Halted && s.Reason == rollout.Reapplied:
		return []string{"rollout resume"}
	case s.Phase == rollout.Halted && s.Stages > 0:
		return slices.Concat([]string{"why"}, undo, []string{"rollout resume"})
	case s.Phase == rollout.Halted || s.Phase == rollout.Refused:
		return undo
	case len(s.Holds) > 0:
		return append([]string{"rollout approve"}, undo...)
	case s.Phase == rollout.WaitingForApproval:
		// The children are those of nested instances, whose definitions `why` names.
		return append([]string{"why"}, undo...)
	case s.Phase == rollout.Paused:
		return []string{"rollout resume"}
	}
	return nil
}

// heldTable lists the children that are held, of so many instances.
func heldTable(page *output.Page, hold rollout.Hold, instances int) {
	var rows [][]string
	for _, by := range hold.Instances[:min(len(hold.Instances), instances)] {
		children := strings.Join(by.Children, ", ")
		if more := by.Count - len(by.Children); more > 0 {
			children += fmt.Sprintf(" and %d more", more)
		}
		rows = append(rows, []string{by.Namespace, by.Name, children})
	}
	page.Table([]string{"NAMESPACE", "INSTANCE", "CHILDREN"}, rows)
	if more := len(hold.Instances) - len(rows); more > 0 {
		page.Line("and %d more", more)
	}
}
