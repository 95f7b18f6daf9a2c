package manager

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/version"
)

// startTimeout bounds the checks at start, so that a server that never answers gives an error.
const startTimeout = 30 * time.Second

// Process is one slice, about to run. A controller names the CRDs that it needs in loop.Controller.CRDs.
type Process struct {
	loop.Options
	// InstallCRDs creates or updates the CRDs that the controllers declare.
	InstallCRDs bool
	// Remedy says how to grant rights that are missing.
	Remedy string
}

// Prepare reaches the cluster, checks the process's rights and installs its CRDs. The engine is then ready to Run.
func (p Process) Prepare(ctx context.Context) (*loop.Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	engine, err := loop.New(ctx, p.Options)
	if err != nil {
		return nil, err
	}
	missing, err := engine.MissingRights(ctx)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("missing permission to %s; %s", describe(missing), p.Remedy)
	}
	if p.InstallCRDs {
		if err := engine.InstallCRDs(ctx); err != nil {
			return nil, fmt.Errorf("%w; %s", err, p.Remedy)
		}
	}
	cmp.Or(p.Log, slog.Default()).Info("starting", "version", version.String(), "slice", p.Name, "controllers", len(p.Controllers), "server", p.REST.Host)
	return engine, nil
}

func describe(rights []rbac.Right) string {
	const shown = 5
	var words []string
	for _, r := range rights[:min(len(rights), shown)] {
		words = append(words, r.String())
	}
	if len(rights) > shown {
		words = append(words, fmt.Sprintf("and %d more", len(rights)-shown))
	}
	return strings.Join(words, ", ")
}
