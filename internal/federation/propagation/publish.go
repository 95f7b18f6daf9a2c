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
func (s *hubSync) publish(ctx context.Context, out outcome) (err error) {
	members := kinds.Members{Hub: s.obj, Record: out.record, Copies: map[string]*kinds.Object{}, Lost: out.lost, Idle: s.idle(), Current: out.current, Halt: out.staging.halt(), Now: s.now}
	for name := range out.record.Members {
		seen := s.observed[name]
		if seen.startingUntil.After(s.now) {
			s.wakeAfter(seen.startingUntil.Sub(s.now))
			return nil
		}
		if seen.copy != nil {
			members.Copies[name] = seen.copy
		}
		if seen.copy != nil && out.staging.awaited(name) != "" {
			var shown bool
			members.Copies[name], shown = kinds.AsWaiting(seen.copy)
			members.Current = members.Current && shown
		}
	}
	old := kinds.Status(s.obj)
	status, err := s.kind.Merge(members)
	if err != nil {
		return fmt.Errorf("merge the status: %w", err)
	}
	s.wakeAfter(kinds.UntilStalled(s.obj, status, s.now))
	underway := out.quietUntil.After(s.now)
	s.wakeAfter(out.quietUntil.Sub(s.now))

	annotations := s.obj.GetAnnotations()
	if s.kind.name == kinds.Services {
		annotations = withEntry(annotations, v1alpha1.ServiceIngressesAnnotation, s.ingresses(out))
	}
	if s.kind.Conditions {
		// An earlier release may have reported there.
		delete(annotations, kinds.MembersAnnotation)
	} else if !underway {
		annotations = withEntry(annotations, kinds.MembersAnnotation, out.report.Message)
	}
	if s.obj, err = s.edit(ctx, func(obj *kinds.Object) { obj.SetAnnotations(annotations) }); err != nil {
		return fmt.Errorf("report on the members: %w", err)
	}
	if underway && sameFigures(old, status) {
		return nil
	}
	if s.kind.Conditions {
		kinds.SetReport(status, out.report, s.now)
	}
	return s.writeStatus(ctx, status)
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

func (s *hubSync) writeStatus(ctx context.Context, status map[string]any) error {
	if !s.kind.hasStatus || !s.kind.Merges() || handedBack(s.obj) || equality.Semantic.DeepEqual(kinds.Status(s.obj), status) {
		return nil
	}
	written, err := s.kind.api.Sub("status").Edit(ctx, s.obj, func(obj *kinds.Object) { obj.Object["status"] = status })
	switch {
	case apierrors.IsInvalid(err):
		s.warn(reasonBadStatus, "the hub refuses the members' merged status: %s", describeFailure(err))
	case err != nil:
		return fmt.Errorf("write the status: %w", err)
	default:
		s.obj = written
	}
	return nil
}

// ingresses returns the annotation from which a Service's DNS names are made.
func (s *hubSync) ingresses(out outcome) string {
	if !kinds.Balanced(s.obj) {
		return ""
	}
	var backends []kinds.Backend
	for _, name := range slices.Sorted(maps.Keys(out.record.Members)) {
		seen, joined := s.observed[name]
		if !joined {
			continue
		}
		b := kinds.Backend{Member: name, Copy: seen.copy}
		if seen.err == nil {
			b.Serving, b.Known = seen.conn.serving(s.key)
		}
		backends = append(backends, b)
	}
	s.markReplaced(backends, out)
	return kinds.Ingresses(s.obj, backends)
}
