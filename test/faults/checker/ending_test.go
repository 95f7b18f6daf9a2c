package checker

import (
	"fmt"
	"testing"
	"time"
)

func TestEnding(t *testing.T) {
	item := func(name, phase, owner string) string {
		return fmt.Sprintf(`{metadata: {name: %s, generateName: web-, namespace: run-0000001, uid: id-%[1]s, ownerReferences: [{uid: id-%s}]}, status: {phase: %s}}, `, name, owner, phase)
	}
	survey := func(items string) step { return write("list", "pods", items).as(SurveyAgent) }
	closing, pause := write("list", "pods", "").as(ClosingAgent), write("get", "pods/p", "")
	want := logOf(t, []step{survey(item("web-aaaaa", "Running", "web-aaaaa")), closing}).EndStates()
	same := item("web-bbbbb", "Running", "web-bbbbb")
	late := write("update", "pods/p", "").as(by("job", "a"))
	judge(t, func(l *Log) []Violation { return l.Ending(want, 2*time.Second) }, []story{
		{"only drawn names differ", "", []step{late, survey(same), pause, closing}},
		{"a field differs", SameEnd, []step{survey(item("web-bbbbb", "Pending", "web-bbbbb")), pause, closing}},
		{"an object too many", SameEnd, []step{survey(same + item("web-ccccc", "Running", "web-ccccc")), pause, closing}},
		{"nothing is left", SameEnd, []step{survey(""), pause, closing}},
		{"an owner that is gone", SameEnd, []step{survey(item("web-bbbbb", "Running", "lost")), pause, closing}},
		{"only the last survey counts", "", []step{survey(""), late, closing, survey(same), pause, closing}},
		{"a write after the survey", Silence, []step{survey(same), late, closing}},
		{"a refused write after the survey", Silence, []step{survey(same), late.answered(409), closing}},
		{"a renewal after the survey", "", []step{survey(same), write("update", "leases/l", "").as("flyball/v1"), closing}},
		{"too short a pause", Silence, []step{survey(same), closing}},
		{"no survey", Silence, []step{late}},
	})
}

func TestBrokenLog(t *testing.T) {
	if err := new(Log).Add(Hub, []byte("{\"auditID\":\n")); err == nil {
		t.Error("half a line was taken in")
	}
}
