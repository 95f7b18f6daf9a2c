package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
)

// The limits of a walk.
const (
	mostDepth = 12
	// mostUnhealthy is how many of one object's leads may turn out not to be healthy before the rest are left.
	mostUnhealthy = 20
)

// examiner judges one thing at a time.
type examiner interface {
	examine(context.Context, diagnosis.Lead) diagnosis.Finding
	// checkController adds what is known of the finding's controller in that cluster.
	checkController(ctx context.Context, member string, f diagnosis.Finding) diagnosis.Finding
}

// walk follows leads. It examines each object once.
type walk struct {
	examiner
	// above holds the objects on the path from the root, each with its state before its causes count.
	above map[diagnosis.Ref]diagnosis.State
	done  map[diagnosis.Ref]diagnosis.Finding
}

func newWalk(e examiner) *walk {
	return &walk{examiner: e, above: map[diagnosis.Ref]diagnosis.State{}, done: map[diagnosis.Ref]diagnosis.Finding{}}
}

func (w *walk) follow(ctx context.Context, lead diagnosis.Lead) diagnosis.Finding {
	if f, ok := w.done[lead.Ref]; ok {
		return f
	}
	switch state, again := w.above[lead.Ref]; {
	case again && state == diagnosis.Healthy:
		return diagnosis.Finding{State: state}
	case again:
		return diagnosis.Cycle(lead.Ref)
	case len(w.above) == mostDepth:
		message := fmt.Sprintf("not looked at: it is more than %d objects down", mostDepth)
		return diagnosis.Finding{State: diagnosis.Unknown, Message: message, Advice: "ask about this object"}.Of(lead.Ref)
	}
	f := w.examine(ctx, lead).Of(lead.Ref)
	w.above[lead.Ref] = f.State
	f = w.expand(ctx, lead.Member, f)
	delete(w.above, lead.Ref)
	w.done[lead.Ref] = f
	return f
}

// expand turns a finding's leads and controller into causes, and settles its state by them.
func (w *walk) expand(ctx context.Context, member string, f diagnosis.Finding) diagnosis.Finding {
	var causes []diagnosis.Finding
	for _, cause := range f.Causes {
		if cause.Object.Name != "" {
			cause.Object.Member = member
		}
		cause = w.expand(ctx, member, cause)
		if cause.State != diagnosis.Healthy {
			causes = append(causes, cause)
		}
	}
	held := 0
	for i, lead := range f.Leads {
		if held == mostUnhealthy {
			f.Omitted += len(f.Leads) - i
			break
		}
		lead.Member = cmp.Or(lead.Member, member)
		if cause := w.follow(ctx, lead); cause.State != diagnosis.Healthy && !cause.Passive {
			causes = append(causes, cause)
			held++
		}
	}
	f.Causes = merge(causes)
	f.Leads = nil
	if f.Controller != "" && (len(causes) == 0 || f.AlwaysCheckController) {
		f = w.checkController(ctx, member, f)
	}
	explained := slices.ContainsFunc(f.Causes, func(c diagnosis.Finding) bool { return c.State.Unhealthy() })
	switch {
	case explained && f.State == diagnosis.Healthy:
		f.State = diagnosis.Waiting
		f.Message += ", but something under it is not healthy"
	case explained && f.State == diagnosis.Unknown:
		f.State = diagnosis.Waiting
	case len(f.Causes) > 0 && f.State == diagnosis.Healthy:
		f.State = diagnosis.Unknown
		f.Message += ", but not all of it could be checked"
		f.Advice = ""
	}
	if explained || f.State == diagnosis.Healthy {
		f.Advice = ""
	}
	return f
}

// merge lets one finding stand for the siblings that differ only in their names, and puts what is known first.
func merge(causes []diagnosis.Finding) []diagnosis.Finding {
	var merged []diagnosis.Finding
	index := map[string]int{}
	for _, cause := range causes {
		key := likeness(cause)
		if i, seen := index[key]; seen && cause.Object.Name != "" {
			if merged[i].Object != cause.Object {
				merged[i].Alike += 1 + cause.Alike
			}
			continue
		}
		index[key] = len(merged)
		merged = append(merged, cause)
	}
	unknown := func(f diagnosis.Finding) int {
		if f.State.Unhealthy() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(merged, func(a, b diagnosis.Finding) int { return unknown(a) - unknown(b) })
	return merged
}

// likeness is a finding's text, and that of its first causes, without the object's name.
func likeness(f diagnosis.Finding) string {
	text := f.Message
	for below := f; len(below.Causes) > 0; below = below.Causes[0] {
		text += fmt.Sprint("\n", len(below.Causes), below.Causes[0].Subject, below.Causes[0].Message)
	}
	if f.Object.Name != "" {
		text = strings.ReplaceAll(text, f.Object.Name, "")
	}
	return f.Object.Member + "/" + f.Object.Kind + "/" + text
}
