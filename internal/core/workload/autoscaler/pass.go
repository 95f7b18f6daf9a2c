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
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

// pass is one sync of one autoscaler.
type pass struct {
	*controller
	*report
	key loop.Key
	// hpa is the autoscaler as last stored.
	hpa      *autoscalingv2.HorizontalPodAutoscaler
	readings []reading
	action   string
}

func (p *pass) resize(ctx context.Context) error {
	scales, scale, err := p.getScale(ctx, p.hpa)
	if err != nil {
		p.selectors.Delete(p.key.Namespace, p.key.Name)
		p.fail(autoscalingv2.AbleToScale, "FailedGetScale", fmt.Sprintf("the target's size cannot be read: %v", err))
		return nil
	}
	current := scale.Spec.Replicas
	p.set(gotScale)
	p.status.CurrentReplicas = current
	if p.hpa.Generation > 0 {
		p.status.ObservedGeneration = new(p.hpa.Generation)
	}
	memory := p.memoryOf(p.hpa, current, p.now)
	want, decided := byBounds(p.report, p.hpa, current)
	if !decided {
		b := p.options.behavior(p.hpa.Spec.Behavior)
		if measured := p.measure(ctx, scale, b); !measured {
			return nil
		}
		want, memory.history = byMetrics(p.report, p.hpa, current, p.readings, b, memory.history)
	}
	if want.replicas == current {
		return nil
	}

	if want.replicas == 0 {
		// The condition is stored before the resize. Were it lost, the target would look paused and stay at zero.
		p.set(zeroed)
		if !scaledToZero(p.hpa.Status) {
			if err := p.store(ctx); err != nil {
				return err
			}
		}
	}
	scale.Spec.Replicas = want.replicas
	if _, err := scales.Update(ctx, scale); apierrors.IsConflict(err) || errors.Is(err, client.ErrFenced) {
		return fmt.Errorf("resize the target: %w", err)
	} else if err != nil {
		p.set(state{autoscalingv2.AbleToScale, false, "FailedUpdateScale", fmt.Sprintf("the target cannot be resized: %v", err)})
		p.warnings = append(p.warnings, warning{"FailedRescale", fmt.Sprintf("New size: %d; reason: %s; error: %v", want.replicas, want.why, err)})
		return nil
	}
	memory.history = memory.change(want.replicas-current, p.now)
	p.resized(ctx, current, want)
	return nil
}

// measure takes the readings, unless the target's pods cannot be told.
func (p *pass) measure(ctx context.Context, scale *autoscalingv1.Scale, b behavior) bool {
	selector, pods, problem := p.podsOf(p.key, scale)
	if problem != nil {
		p.status.CurrentMetrics = nil
		p.fail(autoscalingv2.ScalingActive, problem.reason, problem.message)
		p.warnings = append(p.warnings, warning{failedCompute, problem.message})
		return false
	}
	m := meter{p.controller, p.key.Namespace, selector, target{
		replicas: scale.Spec.Replicas, observed: scale.Status.Replicas, pods: pods, down: b.down.tolerance, up: b.up.tolerance,
	}}
	p.readings = make([]reading, len(p.hpa.Spec.Metrics))
	indexes := make([]int, len(p.readings))
	for i := range indexes {
		indexes[i] = i
	}
	reconcile.FanOut(readsAtOnce, indexes, func(i int) error {
		p.readings[i] = m.read(ctx, p.hpa.Spec.Metrics[i])
		return nil // A reading holds its own error.
	})
	return true
}

const readsAtOnce = 8

func (p *pass) resized(ctx context.Context, from int32, to choice) {
	p.set(rescaled)
	if to.replicas > 0 {
		p.set(notZeroed)
	}
	p.status.LastScaleTime = &metav1.Time{Time: p.now.Truncate(time.Second)}
	p.action = "scale_up"
	if to.replicas < from {
		p.action = "scale_down"
	}
	p.env.Eventf(p.hpa, corev1.EventTypeNormal, "SuccessfulRescale", "New size: %d; reason: %s", to.replicas, to.why)
	loop.Log(ctx).Info("resized the target", "from", from, "to", to.replicas, "reason", to.why)
}

// store writes the status, if it has changed.
func (p *pass) store(ctx context.Context) error {
	updated := *p.hpa
	updated.Status = p.against(p.hpa.Status)
	if equality.Semantic.DeepEqual(updated.Status, p.hpa.Status) {
		return nil
	}
	stored, err := p.api.UpdateStatus(ctx, &updated)
	if err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	p.hpa = stored
	return nil
}
