package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// publish writes the merged status and the report, unless they would be out of date in a moment.
func (p *pass) publish(ctx context.Context, out outcome) (err error) {
	members := kinds.Members{Hub: p.obj, Record: out.record, Copies: map[string]*kinds.Object{}, Current: out.current, Now: p.now}
	for name := range out.record.Members {
		seen := p.seen[name]
		if seen.expected.After(p.now) {
			p.wakeAfter(seen.expected.Sub(p.now))
			return nil
		}
		if seen.copy != nil {
			members.Copies[name] = seen.copy
		}
	}
	old := kinds.Status(p.obj)
	status, err := p.kind.Merge(members)
	if err != nil {
		return fmt.Errorf("merge the status: %w", err)
	}
	underway := out.underway.After(p.now)
	p.wakeAfter(out.underway.Sub(p.now))

	annotations := p.obj.GetAnnotations()
	if p.kind.name == kinds.Services {
		annotations = with(annotations, v1alpha1.ServiceIngressesAnnotation, p.ingresses(out))
	}
	if !p.kind.Conditions && !underway {
		annotations = with(annotations, kinds.MembersAnnotation, out.report.Message)
	}
	if p.obj, err = p.edit(ctx, func(obj *kinds.Object) { obj.SetAnnotations(annotations) }); err != nil {
		return fmt.Errorf("report on the members: %w", err)
	}
	if underway && sameFigures(old, status) {
		return nil
	}
	if p.kind.Conditions {
		kinds.SetReport(status, out.report, p.now)
	}
	return p.writeStatus(ctx, status)
}

// sameFigures compares what comes from the members' own status.
func sameFigures(a, b map[string]any) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	for _, key := range []string{"conditions", "observedGeneration"} {
		delete(a, key)
		delete(b, key)
	}
	return kinds.Contains(a, b) && kinds.Contains(b, a)
}

func (p *pass) writeStatus(ctx context.Context, status map[string]any) error {
	if !p.kind.hasStatus || !p.kind.Merges() || equality.Semantic.DeepEqual(kinds.Status(p.obj), status) {
		return nil
	}
	written, err := p.kind.api.Sub("status").Edit(ctx, p.obj, func(obj *kinds.Object) { obj.Object["status"] = status })
	switch {
	case apierrors.IsInvalid(err):
		p.warn(reasonBadStatus, "the hub refuses the members' merged status: %s", brief(err))
	case err != nil:
		return fmt.Errorf("write the status: %w", err)
	default:
		p.obj = written
	}
	return nil
}

func (p *pass) ingresses(out outcome) string {
	if !kinds.Balanced(p.obj) {
		return ""
	}
	var backends []kinds.Backend
	for _, name := range slices.Sorted(maps.Keys(out.record.Members)) {
		seen, joined := p.seen[name]
		if !joined || !out.record.Holds(name) {
			continue
		}
		b := kinds.Backend{Member: name, Copy: seen.copy, Lost: out.lost.Has(name)}
		if seen.err == nil {
			b.Serving, b.Known = seen.link.serving(p.key)
		}
		backends = append(backends, b)
	}
	return kinds.Ingresses(p.obj, backends)
}
