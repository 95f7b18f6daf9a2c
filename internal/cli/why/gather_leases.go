package why

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// leases is who runs what in one cluster.
type leases struct {
	report     status.Report
	incumbents map[string]claim.Incumbent
	err        error
}

func (g *gatherer) checkController(ctx context.Context, member string, f diagnosis.Finding) diagnosis.Finding {
	r := g.clusters[member].reader
	if err := r.readLeases(ctx, g.expected).err; err != nil {
		return withCauses(f, []diagnosis.Finding{diagnosis.Unread("who runs "+f.Controller, err)})
	}
	var lease string
	if incumbent, replaces := r.leases.incumbents[f.Controller]; replaces {
		lease = incumbent.String()
	}
	return withOtherMissing(diagnosis.CheckController(f, r.leases.report, lease), r.leases.report)
}

// readLeases reads the Leases once for each cluster.
func (r *reader) readLeases(ctx context.Context, expected loop.Slice) *leases {
	if r.leases != nil {
		return r.leases
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	located := map[claim.Incumbent]claim.Incumbent{}
	expected.Incumbents = maps.Clone(expected.Incumbents)
	for controller, usual := range expected.Incumbents {
		if _, known := located[usual]; !known {
			located[usual] = r.locate(ctx, usual)
		}
		expected.Incumbents[controller] = located[usual]
	}
	report, err := status.Read(ctx, r.config, expected)
	r.leases = &leases{report, expected.Incumbents, err}
	return r.leases
}

// locate finds the namespace in which the Lease was last renewed, since kro keeps it wherever it is installed.
func (r *reader) locate(ctx context.Context, in claim.Incumbent) claim.Incumbent {
	source := whole(kind.Lease, "", "")
	source.Fields = fields.OneTermEqualSelector("metadata.name", in.Name).String()
	// Someone who may not look everywhere may still look in the usual place.
	if all, _ := r.list(ctx, source); len(all) > 0 {
		in.Namespace = slices.MaxFunc(all, func(a, b object) int {
			return strings.Compare(kinds.Text(a, "spec", "renewTime"), kinds.Text(b, "spec", "renewTime"))
		}).GetNamespace()
	}
	return in
}
