package claim

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatCountsAsUnheld(t *testing.T) {
	const lease = "system/incumbent"
	job := []string{"job"}
	waiting := Record{Waiting: job, Guards: []string{lease}, Duties: map[string]Duties{lease: {Controllers: job}}}
	for name, tt := range map[string]struct {
		behind    string
		member    Record
		incumbent incumbentState
		want      int
	}{
		"its slice is gone":                          {behind: lease, incumbent: incumbentAbsent, want: 1},
		"the incumbent is back":                      {behind: lease, incumbent: incumbentLive},
		"it ran beside the incumbent":                {incumbent: incumbentLive, want: 1},
		"a member waits, and the claim does not say": {member: waiting, incumbent: incumbentLive},
		"a member waits for nobody":                  {member: waiting, incumbent: incumbentAbsent, want: 1},
		"only a member sees the incumbent":           {behind: lease, member: waiting, incumbent: incumbentUnseen},
		"nobody sees the incumbent":                  {behind: lease, incumbent: incumbentUnseen, want: 1},
		"its API is no longer served":                {member: Record{Waiting: job, Dormant: job}},
	} {
		claim := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Name: claimPrefix + "job", Annotations: map[string]string{holdersAnnotation: "gone", behindAnnotation: tt.behind},
		}}
		s := snapshot{members: members{"a": {Record: tt.member}}, claims: map[string]*coordinationv1.Lease{"job": claim}}
		if got := s.unheld(func(string) incumbentState { return tt.incumbent })["job"]; got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}
