package propagation

import (
	"context"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// scaleFields are the fields of a spec that say how much a copy runs. They can be written without the rest.
var scaleFields = []string{"replicas", "minReplicas", "maxReplicas", "suspend"}

// rescaled returns the scaleFields that rescale changes in the member's copy. Either may be nil.
func (s *hubSync) rescaled(seen observation, rescale func(*kinds.Object)) map[string]any {
	c := seen.copy
	if c == nil || rescale == nil {
		return nil
	}
	want := kinds.Draft(c)
	rescale(want)
	want = s.leftToOwnScaler(seen, want)
	changed := map[string]any{}
	for _, field := range scaleFields {
		was, _, _ := unstructured.NestedFieldNoCopy(c.Object, "spec", field)
		is, _, _ := unstructured.NestedFieldNoCopy(want.Object, "spec", field)
		if !reflect.DeepEqual(was, is) {
			changed[field] = is
		}
	}
	return changed
}

// rescale writes the fields to the spec of the member's copy, and nothing else.
func (s memberSync) rescale(ctx context.Context, fields map[string]any) error {
	have := s.member.observe(s.kind, s.key).copy
	if have == nil {
		return nil
	}
	if replicas, set := fields["replicas"].(int64); set {
		want := kinds.Draft(have)
		kinds.SetSpec(want, "replicas", replicas)
		if ownScaled, err := s.findOwnScaler(ctx, have, want); ownScaled != nil || err != nil {
			return err
		}
		s.noteReduction(have, replicas)
	}
	written, err := s.api.As(fieldManager).Merge(ctx, have, func(c *kinds.Object) {
		if spec, ok := c.Object["spec"].(map[string]any); ok {
			maps.Copy(spec, fields)
		}
	})
	if err == nil && written != have {
		loop.Log(ctx).Info("scaled a copy")
	}
	return err
}
