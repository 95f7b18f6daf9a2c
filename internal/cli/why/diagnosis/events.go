package diagnosis

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Events are in the order in which they last happened. Any may be missing: they expire after an hour, and a kubelet
// drops most Events of a pod that has many.
type Events []corev1.Event

// EventsOf gives the objects their type.
func EventsOf(objects []Object) Events {
	var events Events
	for _, obj := range objects {
		events = append(events, *as[corev1.Event](obj))
	}
	return events
}

// latest returns the last Event that matches, or nil.
func (events Events) latest(match func(corev1.Event) bool) *corev1.Event {
	for _, event := range slices.Backward(events) {
		if match(event) {
			return &event
		}
	}
	return nil
}

// saying returns the latest Event with the reason and the text in its message, or nil.
func (events Events) saying(reason, text string) *corev1.Event {
	return events.latest(func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, text) })
}

// about returns the Events of one container.
func (events Events) about(container string) Events {
	return slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool {
		return !strings.HasSuffix(e.InvolvedObject.FieldPath, "{"+container+"}")
	})
}
