package garbagecollector

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// After any history the graph holds the present references and nothing else.
func TestGraphFollowsReferences(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	g, objects := graph{}, map[loop.Key][]metav1.OwnerReference{}
	for step := range 2000 {
		key := loop.Key{Kind: fmt.Sprint(random.IntN(2)), Name: fmt.Sprint(random.IntN(4))}
		if random.IntN(20) == 0 {
			g.forget(key.Kind)
			maps.DeleteFunc(objects, func(other loop.Key, _ []metav1.OwnerReference) bool { return other.Kind == key.Kind })
		} else {
			refs := make([]metav1.OwnerReference, random.IntN(4))
			for i := range refs {
				refs[i] = metav1.OwnerReference{UID: types.UID(fmt.Sprint(random.IntN(8))), BlockOwnerDeletion: new(random.IntN(2) == 0)}
			}
			g.relink(key, objects[key], refs)
			objects[key] = refs
		}

		want, got := map[types.UID]map[loop.Key]bool{}, map[types.UID]map[loop.Key]bool{}
		for dependent, refs := range objects {
			for _, ref := range refs {
				if want[ref.UID] == nil {
					want[ref.UID] = map[loop.Key]bool{}
				}
				want[ref.UID][dependent] = want[ref.UID][dependent] || *ref.BlockOwnerDeletion
			}
		}
		for uid := range g {
			got[uid] = maps.Collect(g.dependents(&metav1.ObjectMeta{UID: uid}))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("step %d (-want +got):\n%s", step, diff)
		}
	}
}
