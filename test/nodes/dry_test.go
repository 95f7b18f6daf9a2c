package nodes

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestADryPassShowsTheRangesThatNodesWouldGet(t *testing.T) {
	c := emptyCluster(t)
	c.add("one", "a", up)
	c.add("two", "a", up)
	slice := testbed.SliceOf(c.controllers(singleStack, ipam)...)
	engine, err := loop.New(t.Context(), loop.Options{Slice: slice, REST: c.Grant(t, slice.Needs()), Log: slog.New(slog.DiscardHandler)})
	testbed.Must(t, err)
	forecasts, err := engine.Check(t.Context())
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("writes", len(forecasts[0].Writes), 2))
	for _, write := range forecasts[0].Writes {
		if !strings.Contains(string(write.Patch), `"podCIDR":"10.9.`) {
			t.Errorf("%s would get %s", write.Name, write.Patch)
		}
		testbed.Must(t, c.ranges(write.Name, "")())
	}
}
