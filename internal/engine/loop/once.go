package loop

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// EventOnce is Event for something that stays true from one sync to the next. It records nothing if the last sync of
// the same key said the same. Call it with the sync's context.
func (e *Env) EventOnce(ctx context.Context, obj kind.Object, eventType, reason, message string) {
	standing, inSync := ctx.Value(standingKey{}).(*standingEvents)
	if !inSync || standing.add(standingEvent{obj.GetUID(), reason, message}) {
		e.Event(obj, eventType, reason, message)
	}
}

type standingKey struct{}

type standingEvent struct {
	object          types.UID
	reason, message string
}

// standingEvents has what one key's last and present syncs have said through EventOnce. The zero value is empty.
type standingEvents struct {
	mu            sync.Mutex
	last, present sets.Set[standingEvent]
}

// add reports whether the Event is new.
func (s *standingEvents) add(e standingEvent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.last.Has(e) || s.present.Has(e)
	if s.present == nil {
		s.present = sets.New[standingEvent]()
	}
	s.present.Insert(e)
	return !known
}

// endSync reports whether any Event still stands. A failed sync that has said nothing may not have come so far, and withdraws none.
func (s *standingEvents) endSync(failed bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !failed || len(s.present) > 0 {
		s.last = s.present
	}
	s.present = nil
	return len(s.last) > 0
}
