package cleanup

import (
	"slices"
	"testing"

	"github.com/flyball-io/flyball/internal/core/cleanup/namespace"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestADryPassForecastsWhatFollowsANamespacesGrace(t *testing.T) {
	bed := testbed.Shared(t)
	p := newPlace(t, bed)
	content := p.make(configMaps, "content")
	p.namespace().delete(background)
	slice := testbed.SliceOf(namespace.Controller)
	engine, err := loop.New(t.Context(), loop.Options{Slice: slice, REST: bed.Grant(t, slice.Needs())})
	testbed.Must(t, err)
	forecasts, err := engine.Check(t.Context())
	testbed.Must(t, err)
	if !slices.ContainsFunc(forecasts[0].Writes, func(w client.Write) bool { return w.Namespace == p.ns && w.Resource == configMaps }) {
		t.Errorf("the ConfigMap's deletion is not among %+v", forecasts[0].Writes)
	}
	stay(t, []thing{content})
}
