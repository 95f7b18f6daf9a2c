package plane

import (
	"context"

	"github.com/flyball-io/flyball/sandbox/internal/csi"
)

// startStorage leaves a plane without nodes alone, so that a test can write all its status.
func (p *Plane) startStorage(ctx context.Context) error {
	if p.Nodes.Count == 0 {
		return nil
	}
	stop, err := csi.Start(ctx, p.Client)
	if err == nil {
		p.stops = append(p.stops, stop)
	}
	return err
}
