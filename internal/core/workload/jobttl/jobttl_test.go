package jobttl

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestExpiry(t *testing.T) {
	ended := metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	tests := []struct {
		name      string
		ttl       *int32
		condition batchv1.JobCondition
		want      time.Time
	}{
		{"complete", new(int32(60)), batchv1.JobCondition{Type: "Complete", Status: "True", LastTransitionTime: ended}, ended.Add(time.Minute)},
		{"failed", new(int32(0)), batchv1.JobCondition{Type: "Failed", Status: "True", LastTransitionTime: ended}, ended.Time},
		{"no time to live", nil, batchv1.JobCondition{Type: "Complete", Status: "True", LastTransitionTime: ended}, time.Time{}},
		{"pods are still stopping", new(int32(0)), batchv1.JobCondition{Type: "FailureTarget", Status: "True", LastTransitionTime: ended}, time.Time{}},
		{"a false condition", new(int32(0)), batchv1.JobCondition{Type: "Complete", Status: "False", LastTransitionTime: ended}, time.Time{}},
		{"the end has no time", new(int32(0)), batchv1.JobCondition{Type: "Complete", Status: "True"}, time.Time{}},
	}
	for _, tt := range tests {
		job := &batchv1.Job{Spec: batchv1.JobSpec{TTLSecondsAfterFinished: tt.ttl}, Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{tt.condition}}}
		if at, expires := expiry(job); !at.Equal(tt.want) || expires == tt.want.IsZero() {
			t.Errorf("%s: got %v, %v; want %v", tt.name, at, expires, tt.want)
		}
	}
}
