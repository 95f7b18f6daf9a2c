package loop

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	recordutil "k8s.io/client-go/tools/record/util"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

var droppedEvents = metrics.New.NewCounterVec(prometheus.CounterOpts{
	Name: "flyball_events_dropped_total", Help: "Events that were refused, or that came faster than they could be sent.",
}, []string{"controller"})

// recorder sends an instance's Events one at a time, so that they never crowd out its real work.
type recorder struct {
	env     *Env
	waiting backlog
}

// Event records an Event on the object, without waiting for it to be sent. Repeats are counted, not
// repeated.
func (e *Env) Event(obj runtime.Object, eventType, reason, message string) {
	subject, ok := obj.(kind.Object)
	if !ok || e.pass != nil {
		return
	}
	if !e.runner.Events {
		panic(e.runner.Name + " records an Event without declaring it")
	}
	now, source := metav1.Now(), cmp.Or(e.runner.EventSource, e.runner.Name)
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(subject.GetNamespace(), metav1.NamespaceDefault),
			Name:      recordutil.GenerateEventName(subject.GetName(), time.Now().UnixNano()),
		},
		InvolvedObject: kind.Reference(subject),
		Type:           eventType, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: source}, ReportingController: source,
	}
	if !e.events.waiting.add(event) {
		droppedEvents.WithLabelValues(e.runner.Name).Inc()
	}
}

// Eventf is Event with a formatted message.
func (e *Env) Eventf(obj runtime.Object, eventType, reason, format string, args ...any) {
	e.Event(obj, eventType, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) run(ctx context.Context) {
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		LRUCacheSize: 1024,
		// Warnings are limited apart from routine Events, which would otherwise use up their share.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.InvolvedObject.Name + e.Type },
	})
	for event := r.waiting.next(ctx); event != nil; event = r.waiting.next(ctx) {
		err := r.send(ctx, correlator, event)
		if err == nil || ctx.Err() != nil {
			continue
		}
		dropped := 1
		if reconcile.NamespaceTerminating(err) {
			dropped += r.waiting.abandon(event.Namespace)
		}
		droppedEvents.WithLabelValues(r.env.runner.Name).Add(float64(dropped))
		r.env.Log().Debug("dropped an event", "reason", event.Reason, "cause", err)
	}
}

func (r *recorder) send(ctx context.Context, correlator *record.EventCorrelator, event *corev1.Event) error {
	result, err := correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	events := client.For(r.env.Client, kind.Event)
	var stored *corev1.Event
	event = result.Event
	if result.Patch != nil {
		stored, err = events.Patch(ctx, event, types.StrategicMergePatchType, result.Patch)
	}
	if result.Patch == nil || apierrors.IsNotFound(err) {
		event.ResourceVersion = ""
		stored, err = events.Create(ctx, event)
	}
	if err == nil {
		correlator.UpdateState(stored)
	}
	return err
}
