package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/kit"
)

// session is one sync of one autoscaler.
type session struct {
	*controller
	*report
	key loop.Key
	// hpa is the autoscaler as last stored.
	hpa      *autoscalingv2.HorizontalPodAutoscaler
	readings []reading
	action   string
}

func (s *session) steer(ctx context.Context) error {
	scales, scale, err := s.getScale(ctx, s.hpa)
	if err != nil {
		s.selectors.Delete(s.key.Namespace, s.key.Name)
		s.fail(autoscalingv2.AbleToScale, "FailedGetScale", fmt.Sprintf("the target's size cannot be read: %v", err))
		return nil
	}
	current := scale.Spec.Replicas
	s.set(gotScale)
	s.status.CurrentReplicas = current
	if s.hpa.Generation > 0 {
		s.status.ObservedGeneration = new(s.hpa.Generation)
	}
	memory := s.recall(s.hpa, current, s.now)
	want, decided := byBounds(s.report, s.hpa, current)
	if !decided {
		b := s.options.behavior(s.hpa.Spec.Behavior)
		if !s.measure(ctx, scale, b) {
			return nil
		}
		want, memory.history = byMetrics(s.report, s.hpa, current, s.readings, b, memory.history)
	}
	if want.replicas == current {
		return nil
	}

	if want.replicas == 0 {
		// Stored afterwards, this could be lost, and the target would pass for paused and stay at zero.
		if s.set(zeroed); !scaledToZero(s.hpa.Status) {
			if err := s.store(ctx); err != nil {
				return err
			}
		}
	}
	scale.Spec.Replicas = want.replicas
	if _, err := scales.Update(ctx, scale); apierrors.IsConflict(err) || errors.Is(err, client.ErrFenced) {
		return fmt.Errorf("resize the target: %w", err)
	} else if err != nil {
		s.set(state{autoscalingv2.AbleToScale, false, "FailedUpdateScale", fmt.Sprintf("the target cannot be resized: %v", err)})
		s.warnings = append(s.warnings, warning{"FailedRescale", fmt.Sprintf("New size: %d; reason: %s; error: %v", want.replicas, want.why, err)})
		return nil
	}
	memory.history = memory.change(want.replicas-current, s.now)
	s.resized(ctx, current, want)
	return nil
}

// measure takes the readings, unless the target's pods cannot be told.
func (s *session) measure(ctx context.Context, scale *autoscalingv1.Scale, b behavior) bool {
	selector, pods, problem := s.podsOf(s.key, scale)
	if problem != nil {
		s.status.CurrentMetrics = nil
		s.fail(autoscalingv2.ScalingActive, problem.reason, problem.message)
		s.warnings = append(s.warnings, warning{failedCompute, problem.message})
		return false
	}
	m := meter{s.controller, s.key.Namespace, selector, target{
		replicas: scale.Spec.Replicas, observed: scale.Status.Replicas, pods: pods, down: b.down.tolerance, up: b.up.tolerance,
	}}
	s.readings = make([]reading, len(s.hpa.Spec.Metrics))
	for first := 0; first < len(s.readings); first += readsAtOnce {
		_, _ = kit.Each(min(readsAtOnce, len(s.readings)-first), func(i int) error {
			s.readings[first+i] = m.read(ctx, s.hpa.Spec.Metrics[first+i])
			return nil // A reading holds its own error.
		})
	}
	return true
}

const readsAtOnce = 8

func (s *session) resized(ctx context.Context, from int32, to choice) {
	s.set(rescaled)
	if to.replicas > 0 {
		s.set(notZeroed)
	}
	s.status.LastScaleTime = &metav1.Time{Time: s.now.Truncate(time.Second)}
	if s.action = "scale_up"; to.replicas < from {
		s.action = "scale_down"
	}
	s.env.Eventf(s.hpa, corev1.EventTypeNormal, "SuccessfulRescale", "New size: %d; reason: %s", to.replicas, to.why)
	loop.Log(ctx).Info("resized the target", "from", from, "to", to.replicas, "reason", to.why)
}

// store writes the status, if it has changed.
func (s *session) store(ctx context.Context) error {
	updated := *s.hpa
	if updated.Status = s.against(s.hpa.Status); equality.Semantic.DeepEqual(updated.Status, s.hpa.Status) {
		return nil
	}
	stored, err := s.api.UpdateStatus(ctx, &updated)
	if err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	s.hpa = stored
	return nil
}
