package drain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// readClaims returns a line for each claim template of the member's StatefulSets, whose claims the hub does not have.
// Its result is never nil.
func (r *reader) readClaims(ctx context.Context, state hubState) ([]Item, error) {
	items := []Item{}
	present := slices.DeleteFunc(slices.Clone(state.objects), func(obj placed) bool {
		_, recorded := obj.record.Members[r.member]
		return !recorded || obj.Resource.String() != kinds.StatefulSets
	})
	if len(present) == 0 {
		return items, nil
	}
	sets, err := client.For(r.hub.Client, kind.StatefulSet).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the StatefulSets: %w", err)
	}
	for _, set := range sets {
		i := slices.IndexFunc(present, func(obj placed) bool { return obj.GetUID() == set.UID })
		if i < 0 || state.claimsGo(present[i], set) {
			continue
		}
		for _, template := range set.Spec.VolumeClaimTemplates {
			items = append(items, Item{
				Resource: kinds.Claims, Namespace: set.Namespace, Name: template.Name + "-" + set.Name + "-*",
				State: Stays, Why: holdsData + ", which the StatefulSet's pods in other members do not get",
			})
		}
	}
	return items, nil
}

// claimsGo reports whether the member deletes the StatefulSet's claims when that leaves.
func (h hubState) claimsGo(obj placed, set *appsv1.StatefulSet) bool {
	retention := set.Spec.PersistentVolumeClaimRetentionPolicy
	if retention == nil || retention.WhenDeleted != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return false
	}
	rules, err := assessment{hubState: h}.rules(obj)
	return err == nil && rules.DeleteData
}
