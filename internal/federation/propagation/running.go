package propagation

import (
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
		running[name] = r
	}
	return running
}
