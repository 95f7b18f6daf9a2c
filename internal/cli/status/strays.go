package status

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/cli/prune"
)

const (
	// memberTimeout keeps a member that hangs from holding up the report for long.
	memberTimeout = 5 * time.Second
	// straysShown leaves the controllers on the screen when a hub has lost everything.
	straysShown = 20
)

// findStrays returns the members' stray copies. A failure is part of the result, since the rest of the report holds without them.
func findStrays(ctx context.Context, config *rest.Config, namespace string) prune.Report {
	report, err := prune.Find(ctx, config, prune.Search{Namespace: namespace, Timeout: memberTimeout})
	// Someone who may read only Leases cannot even tell whether this is a hub.
	if err != nil && !errors.Is(err, prune.ErrMembersHidden) {
		report.Unsearched = append(report.Unsearched, prune.Unsearched{Member: "all", Error: err.Error()})
	}
	return report
}

func straysText(p *output.Page, report prune.Report) {
	total := len(report.Strays)
	report.Strays = report.Strays[:min(total, straysShown)]
	report.Text(p)
	if total > 0 {
		p.Line("Stray copies are held as they are. `flyball prune` lists all %d, and removes them on request.", total)
	}
}
