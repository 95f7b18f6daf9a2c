package propagation

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// claimsOf returns the keys of the claims that a workload's pods mount.
func (k *hubKind) claimsOf(workload *kinds.Object) (keys []loop.Key) {
	for _, name := range k.Claims(workload) {
		keys = append(keys, loop.Key{Kind: kinds.Claims, Namespace: workload.GetNamespace(), Name: name})
	}
	return keys
}

// indexByClaim returns an index of the kind's workloads by the claims that they mount.
func (k *hubKind) indexByClaim() *cache.Index[*kinds.Object] {
	return &cache.Index[*kinds.Object]{Values: func(workload *kinds.Object) (values []string) {
		for _, key := range k.claimsOf(workload) {
			values = append(values, key.String())
		}
		return values
	}}
}

// idle returns the members in which no pod is meant to mount the claim, if in some member one is.
func (s *hubSync) idle() sets.Set[string] {
	if s.kind.name != kinds.Claims {
		return nil
	}
	mounting := sets.New[string]()
	for _, k := range s.snapshot.kinds {
		// A suspended CronJob's copies have no pods. Its runs count as Jobs.
		if !k.HasPods() || k.name == kinds.CronJobs {
			continue
		}
		for _, workload := range k.by(k.byClaim, s.key.String()) {
			mounting.Insert(k.membersWithPods(workload)...)
		}
	}
	if len(mounting) == 0 {
		return nil
	}
	return sets.KeySet(s.observed).Difference(mounting)
}
