package propagation

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// running returns the state of the workload in each member that can be seen.
func (s *hubSync) running() map[string]placement.Running {
	running := map[string]placement.Running{}
	for name, seen := range s.observed {
		if seen.err != nil {
			continue
		}
		r := placement.Running{Replicas: kinds.Int(seen.copy, "spec", "replicas"), Available: kinds.Int(seen.copy, "status", "availableReplicas")}
		if r.Available < r.Replicas {
			stuck, wait := seen.conn.countUnschedulable(seen.copy, s.now.Add(-s.UnschedulableAfter))
			s.wakeAfter(wait)
			if stuck > 0 {
				// Pods and copies come by different watches, and either may be behind. The available replicas have room in any case.
				pods := max(r.Replicas, kinds.Int(seen.copy, "status", "replicas"))
				r.Capacity = new(max(pods-stuck, r.Available))
			}
		}
		r.Created = min(r.Replicas, max(r.Available, kinds.Int(seen.copy, "status", "replicas")))
		r.Refuses = r.Created < r.Replicas && s.refusesPods(seen.copy)
		running[name] = r
	}
	return running
}

// refusesPods reports whether the member has failed to create the copy's pods for UnschedulableAfter, as when a quota is used up.
// During a rollout the new template may be what is refused, which no move would mend.
func (s *hubSync) refusesPods(c *kinds.Object) bool {
	failure := kinds.Condition(kinds.Status(c), string(appsv1.DeploymentReplicaFailure))
	text, _ := failure["lastTransitionTime"].(string)
	since, err := time.Parse(time.RFC3339, text)
	failing := err == nil && failure["status"] == string(corev1.ConditionTrue) && failure["reason"] == "FailedCreate"
	if !failing || !s.kind.Pods(c).Observed || kinds.OldPods(c) > 0 {
		return false
	}
	wait := since.Add(s.UnschedulableAfter).Sub(s.now)
	s.wakeAfter(wait)
	return wait <= 0
}
