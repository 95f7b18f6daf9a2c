package loop

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/signal"
)

const (
	eventBacklog = 1000
	// crowded is the backlog from which routine Events are combined.
	crowded = 100
	// combinedPrefix is client-go's mark for an Event that stands for several.
	combinedPrefix = "(combined from similar events): "
)

// backlog holds the Events that have yet to be sent. The zero value is empty.
type backlog struct {
	mu      sync.Mutex
	added   signal.Change
	waiting []*corev1.Event
	// newest has the last waiting Event of each topic.
	newest map[topic]*corev1.Event
}

type topic struct {
	object            types.UID
	eventType, reason string
}

func topicOf(e *corev1.Event) topic { return topic{e.InvolvedObject.UID, e.Type, e.Reason} }

// add reports false if there is no room for the Event.
func (b *backlog) add(e *corev1.Event) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	like := b.newest[topicOf(e)]
	routine := e.Type == corev1.EventTypeNormal && e.InvolvedObject.UID != ""
	if like != nil && routine && len(b.waiting) >= crowded {
		like.Message = combinedPrefix + e.Message
		like.LastTimestamp = e.LastTimestamp
		like.Count++
		return true
	}
	if len(b.waiting) == eventBacklog {
		return false
	}
	if b.newest == nil {
		b.newest = map[topic]*corev1.Event{}
	}
	b.waiting = append(b.waiting, e)
	b.newest[topicOf(e)] = e
	b.added.Notify()
	return true
}

// next waits for the oldest Event. It returns nil once ctx has ended.
func (b *backlog) next(ctx context.Context) *corev1.Event {
	for ctx.Err() == nil {
		added := b.added.Next()
		if e := b.take(); e != nil {
			return e
		}
		signal.Sleep(ctx, signal.Forever, added)
	}
	return nil
}

func (b *backlog) take() *corev1.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return nil
	}
	e := b.waiting[0]
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	if b.newest[topicOf(e)] == e {
		delete(b.newest, topicOf(e))
	}
	return e
}

// abandon drops the Events of a namespace, and returns how many.
func (b *backlog) abandon(namespace string) (dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var kept []*corev1.Event
	for _, e := range b.waiting {
		if e.Namespace == namespace {
			delete(b.newest, topicOf(e))
		} else {
			kept = append(kept, e)
		}
	}
	dropped = len(b.waiting) - len(kept)
	b.waiting = kept
	return dropped
}
