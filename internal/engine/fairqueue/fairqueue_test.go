package fairqueue

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type depth int

func (d *depth) Queued()                { *d++ }
func (d *depth) Dequeued(time.Duration) { *d-- }

// key reads a namespace of one character, or "/" for none, and a name.
func key(s string) Key { return Key{Namespace: strings.Trim(s[:1], "/"), Name: s[1:]} }

func TestSyncsStepAsideWithinABound(t *testing.T) {
	for name, tt := range map[string]struct{ namespaces, want int }{
		"one namespace leaves half the workers": {1, 2 + 4*asidePerWorker},
		"many namespaces":                       {100, 4 + 4*asidePerWorker},
	} {
		q := New(4, new(depth))
		for i := range 100 {
			q.Add(Key{Namespace: fmt.Sprint(i % tt.namespaces), Name: fmt.Sprint(i)}, Fresh)
		}
		var taken []Key
		for k, ok := q.take(); ok; k, ok = q.take() {
			taken = append(taken, k)
			q.StepAside(k)
			q.StepAside(k)
		}
		for _, k := range taken {
			q.Park(k)
			q.StepAside(k) // As from a timer that fires late.
		}
		if len(taken) != tt.want || q.busy+q.aside+len(q.working) != 0 {
			t.Errorf("%s: %d ran at once, want %d; left are %d, %d and %v", name, len(taken), tt.want, q.busy, q.aside, q.working)
		}
	}
}

func TestOrder(t *testing.T) {
	tests := []struct{ name, backlog, fresh, want string }{
		{"namespaces take turns", "", "a1 a2 a3 b1 c1 c2", "a1 b1 c1 a2 c2 a3"},
		{"keys of no namespace get every other turn", "", "a1 a2 b1 c1 /1 /2 /3 /4 /5 /6", "1 a1 2 b1 3 c1 4 a2 5 6"},
		{"fresh changes go before the backlog", "a1 a2", "b1 a3", "b1 a3 a1 a2"},
		{"a change moves a key out of the backlog", "a1 a2 a3", "a3", "a3 a1 a2"},
		{"a waiting key is not queued twice", "", "a1 a2 a1", "a1 a2"},
		{"the backlog is not starved", "z1", "a1 a2 a3 a4 a5 a6 a7 a8 a9 a10", "a1 a2 a3 a4 a5 a6 a7 a8 a9 z1 a10"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			q := New(1, new(depth))
			for s := range strings.FieldsSeq(tt.backlog) {
				q.Add(key(s), Backlog)
			}
			for s := range strings.FieldsSeq(tt.fresh) {
				q.Add(key(s), Fresh)
			}
			var got []string
			for k, ok := q.take(); ok; k, ok = q.take() {
				got = append(got, k.Namespace+k.Name)
				q.Park(k)
				q.Done(k)
			}
			if strings.Join(got, " ") != tt.want {
				t.Errorf("got %v, want %s", got, tt.want)
			}
		})
	}
}

func TestTheSoonestDelayCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := New(1, new(depth)), time.Now()
		for _, delay := range []time.Duration{time.Hour, time.Minute, 2 * time.Hour} {
			q.AddAfter(key("a1"), delay)
		}
		k, _ := q.Next(t.Context())
		q.Park(k)
		q.Done(k)
		waited := time.Since(start)
		time.Sleep(3 * time.Hour)
		if waited != time.Minute || !q.Idle() {
			t.Errorf("waited %v; idle afterwards: %v", waited, q.Idle())
		}
	})
}

// Whatever the order of calls, a key has one worker, no wake-up is lost, and a namespace gets half the workers at most.
func TestRandomUse(t *testing.T) {
	const workers = 4
	for seed := range uint64(200) {
		r, waiting := rand.New(rand.NewPCG(seed, 0)), new(depth)
		q := New(workers, waiting)
		owed, out, busy := map[Key]bool{}, map[Key]bool{}, map[string]int{}
		var working, parked []Key
		for step := 0; step < 300 || len(owed)+len(out) > 0; step++ {
			switch op := r.IntN(4); {
			case step > 10000:
				t.Fatalf("seed %d: never handed out: %v", seed, owed)
			case op == 0 && step < 300:
				k := key(fmt.Sprintf("%c%d", "abc/"[r.IntN(4)], r.IntN(5)))
				q.Add(k, Backlog+Priority(r.IntN(2)))
				owed[k] = true
			case op == 1:
				k, ok := q.take()
				if !ok {
					continue
				}
				working = append(working, k)
				if busy[k.Namespace]++; out[k] || !owed[k] || len(working) > workers || k.Namespace != "" && busy[k.Namespace] > workers/2 {
					t.Fatalf("seed %d: took %v; working on %v", seed, k, working)
				}
				out[k] = true
				delete(owed, k)
			case op == 2 && len(working) > 0:
				q.Park(working[0])
				busy[working[0].Namespace]--
				parked, working = append(parked, working[0]), working[1:]
			case op == 3 && len(parked) > 0:
				q.Done(parked[0])
				delete(out, parked[0])
				parked = parked[1:]
			}
		}
		if !q.Idle() || *waiting != 0 {
			t.Fatalf("seed %d: idle %v, depth %d", seed, q.Idle(), *waiting)
		}
	}
}
