package why

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

const eventsUnread = " (its Events could not be read)"

// events lists the Events that have the fields, in the order in which they last happened. With an error it may return some.
func (r *reader) events(ctx context.Context, namespace string, having fields.Set) (diagnosis.Events, error) {
	source := whole(kind.Event, namespace, "")
	source.Fields = having.String()
	objects, err := r.list(ctx, source)
	// An Event that happens again is written again.
	slices.SortFunc(objects, func(a, b object) int {
		return cmp.Compare(kind.Version(a.GetResourceVersion()), kind.Version(b.GetResourceVersion()))
	})
	return diagnosis.EventsOf(objects), err
}

// withEvent judges an object and, if it is not healthy, again with its latest warning.
func (r *reader) withEvent(ctx context.Context, obj object, judge func(diagnosis.Event) diagnosis.Finding) diagnosis.Finding {
	f := judge(diagnosis.Event{})
	if f.State == diagnosis.Healthy {
		return f
	}
	events, err := r.events(ctx, obj.GetNamespace(), fields.Set{"involvedObject.uid": string(obj.GetUID()), "type": corev1.EventTypeWarning})
	if len(events) == 0 {
		if err != nil {
			f.Message += eventsUnread
		}
		return f
	}
	latest := events[len(events)-1]
	return judge(diagnosis.Event{Reason: latest.Reason, Message: latest.Message})
}

// pod judges a pod. If it is not healthy, it is judged again with all its Events, since the kubelet's reason for a kill is in a Normal Event.
func (r *reader) pod(ctx context.Context, pod object, now time.Time) diagnosis.Finding {
	if f := diagnosis.Pod(pod, nil, now); f.State == diagnosis.Healthy {
		return f
	}
	events, err := r.events(ctx, pod.GetNamespace(), fields.Set{"involvedObject.uid": string(pod.GetUID())})
	f := diagnosis.Pod(pod, events, now)
	if err != nil && len(events) == 0 {
		f.Message += eventsUnread
	}
	return f
}

// kubeletWarnings lists the kubelets' warnings about whole pods, as opposed to containers.
func (r *reader) kubeletWarnings(ctx context.Context, namespace string) diagnosis.Events {
	having := fields.Set{"involvedObject.kind": "Pod", "involvedObject.fieldPath": "", "source": "kubelet", "type": corev1.EventTypeWarning}
	events, _ := r.events(ctx, namespace, having) // withEvent, which follows, reports that Events cannot be read.
	return events
}
