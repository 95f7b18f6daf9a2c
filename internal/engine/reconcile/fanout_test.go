package reconcile_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

func TestFanOutKeepsToItsLimitAndOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		began := time.Now()
		failures := reconcile.FanOut(2, []int{1, 2, 3, 4, 5, 6}, func(item int) error {
			if running.Add(1) > 2 {
				t.Error("more than 2 calls at once")
			}
			defer running.Add(-1)
			time.Sleep(time.Second)
			if item%2 == 0 {
				return nil
			}
			return fmt.Errorf("item %d", item)
		})
		if got, want := fmt.Sprint(failures), "[item 1 item 3 item 5]"; got != want {
			t.Errorf("failures are %s, want %s", got, want)
		}
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("six calls of 1s, two at once, took %v", took)
		}
	})
}

func TestFanOutRaisesAPanicInTheCaller(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "bad item" {
			t.Errorf("the caller recovered %v", cause)
		}
	}()
	reconcile.FanOut(2, []int{1, 2, 3}, func(item int) error {
		if item == 2 {
			panic("bad item")
		}
		return nil
	})
}
