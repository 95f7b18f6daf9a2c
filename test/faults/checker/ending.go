package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A survey is some lists made as SurveyAgent, and then, after a pause, any list made as ClosingAgent.
const (
	SurveyAgent  = "faults-survey"
	ClosingAgent = "faults-closing"
)

// survey returns the lists of the last survey, and the request that closed it.
func (l *Log) survey() (lists []*request, closing *request) {
	var open []*request
	for _, r := range l.requests {
		switch {
		case r.agent == SurveyAgent && r.succeeded():
			open = append(open, r)
		case r.agent == ClosingAgent:
			lists, closing, open = open, r, nil
		}
	}
	return lists, closing
}

// EndStates returns what the last survey found of each run.
func (l *Log) EndStates() map[string]EndState {
	lists, _ := l.survey()
	found := map[string][]listed{}
	for _, r := range lists {
		for _, o := range r.shown {
			if run := RunName.Find(o.raw); run != nil {
				found[string(run)] = append(found[string(run)], listed{o, r.cluster, r.resource})
			}
		}
	}
	states := map[string]EndState{}
	for run, objects := range found {
		states[run] = describe(objects)
	}
	return states
}

// Ending returns the runs whose end state is not the one wanted, and flyball's writes between the survey and its
// closing, which must be at least quiet apart. Leases do not count.
func (l *Log) Ending(want map[string]EndState, quiet time.Duration) (found []Violation) {
	lists, closing := l.survey()
	if len(lists) == 0 || closing.began.Sub(lists[len(lists)-1].began) < quiet {
		return []Violation{{Silence, "", fmt.Sprintf("the log has no survey that was followed by %v", quiet)}}
	}
	got := l.EndStates()
	for _, run := range slices.Sorted(maps.Keys(want)) {
		if differences := want[run].differences(got[run]); len(differences) > 0 {
			const shown = 12
			detail := fmt.Sprintf("%d differences:\n%s", len(differences), strings.Join(differences[:min(len(differences), shown)], "\n"))
			found = append(found, Violation{SameEnd, run, detail})
		}
	}
	for _, r := range l.requests {
		if r.byFlyball() && r.resource != "leases" && r.ended.After(lists[0].began) && r.began.Before(closing.began) {
			found = append(found, Violation{Silence, r.run(), fmt.Sprintf("%s by %s", r, r.agent)})
		}
	}
	return found
}
