package propagation

import (
	"container/list"
	"sync"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

// gates limit how many syncs do one thing at once. A key that is turned away gives up its worker, and
// is woken when there is room.
type gates struct {
	wake func(loop.Key)

	mu    sync.Mutex
	named map[string]*gate
}

type gate struct {
	inside  int
	line    list.List
	waiting map[loop.Key]*list.Element
}

func (gs *gates) enter(name string, limit int, key loop.Key) bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.named == nil {
		gs.named = map[string]*gate{}
	}
	g := gs.named[name]
	if g == nil {
		g = &gate{waiting: map[loop.Key]*list.Element{}}
		gs.named[name] = g
	}
	place := g.waiting[key]
	if g.inside >= limit {
		if place == nil {
			g.waiting[key] = g.line.PushBack(key)
		}
		return false
	}
	if place != nil {
		g.line.Remove(place)
		delete(g.waiting, key)
	}
	g.inside++
	return true
}

// leave wakes the next in line. That one must enter and leave in turn, even if it has nothing left to do.
func (gs *gates) leave(name string) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.named[name]
	g.inside--
	if next := g.line.Front(); next != nil {
		key := g.line.Remove(next).(loop.Key)
		delete(g.waiting, key)
		gs.wake(key)
	}
}
