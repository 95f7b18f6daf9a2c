package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// forge writes the Lease of a process that does not exist, with a record that asks for all that it can.
func forge(t *testing.T, bed *testbed.Bed, ns, controller string, shards int) {
	t.Helper()
	bed.Apply(t, ns, fmt.Sprintf(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: flyball-process-9
  annotations:
    flyball.io/process: '{"shards":%d,"started":"2999-01-01T00:00:00Z","ready":[%q],"duties":{"%s/incumbent":{"controllers":["made-up"]}}}'
spec: {holderIdentity: nobody, leaseDurationSeconds: 2000000000, renewTime: %q}`, shards, controller, ns, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
}

func TestARecordThatIsNeverRenewedHasNoSay(t *testing.T) {
	r := newRivalry(t)
	c := r.duty(probe(idle, nil))
	p := start(t, r.Bed, r.slice(c), nil, health.Active)
	forge(t, r.Bed, r.ns, c.Name, claim.MaxShards)
	testbed.Consistently(t, pace.Deadline+2*time.Second, func() error {
		return errors.Join(testbed.Equal("gave way", strings.Contains(p.Log(), "gave up a claim"), false), r.hasBeen("kept")())
	})
}

func TestAMemberThatNeverTakesUpItsRangesIsPassedOver(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		shards int
		unable bool
	}{
		"its share of many":                        {claim.MaxShards, false},
		"a whole claim that an unable holder left": {1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Shared(t)
			ns := bed.Namespace(t)
			const namespaces = 100
			e := newExclusive(t, namespaces)
			if tt.unable {
				e.Equipped = func() error { return errors.New("one of its keys is missing") }
			}
			p := start(t, bed, apart(ns, e.Controller), nil, health.Active)
			for range 2 {
				forge(t, bed, ns, e.Name, tt.shards)
			}
			allServed := func() error {
				_, owned := e.shares()
				return errors.Join(testbed.Equal("passed over", strings.Contains(p.Log(), "passing over"), true), testbed.Equal("served", owned, namespaces))
			}
			testbed.Eventually(t, allServed)
			forge(t, bed, ns, e.Name, tt.shards)
			testbed.Consistently(t, 2*time.Second, allServed)
		})
	}
}

func TestASoundReplicaGetsTheClaim(t *testing.T) {
	t.Parallel()
	lack := errors.New("no key")
	for name, spoil := range map[string]func(*loop.Controller){
		"a key is missing":     func(c *loop.Controller) { c.Equipped = func() error { return lack } },
		"some keys are":        func(c *loop.Controller) { c.Equipped = func() error { return loop.ErrPartlyEquipped } },
		"a file is unreadable": func(c *loop.Controller) { c.ReadFiles = func() error { return lack } },
		"it cannot start": func(c *loop.Controller) {
			c.New = func(*loop.Env) (loop.Syncer, error) { return nil, lack }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Shared(t)
			ns := bed.Namespace(t)
			sound := probe(idle, nil)
			broken := sound
			spoil(&broken)
			var tried atomic.Bool
			build := broken.New
			broken.New = func(env *loop.Env) (loop.Syncer, error) {
				tried.Store(true)
				return build(env)
			}
			first := testbed.NewProcess(t)
			bed.Start(t, first, apart(ns, broken))
			testbed.Eventually(t, func() error { return testbed.Equal("the only replica does what it can", tried.Load(), true) })
			start(t, bed, apart(ns, sound), nil, health.Active)
			first.Await(t, health.Standby)
		})
	}
}

func TestARecordThatIsNeverRenewedHasNoSayWithANewcomer(t *testing.T) {
	r := newRivalry(t)
	c := r.duty(probe(idle, nil))
	forge(t, r.Bed, r.ns, c.Name, claim.MaxShards)
	p := start(t, r.Bed, r.slice(c), nil, health.Active)
	testbed.Eventually(t, r.hasBeen("kept"))
	testbed.Must(t, testbed.Equal("took its one range", strings.Contains(p.Log(), "range=0 of=1"), true))
}

func TestALeaseThatCopiesAnIdentityHasNoSay(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	p := start(t, bed, apart(ns, probe(idle, nil)), nil, health.Active)
	identity := bed.Kubectl(t, "get", "lease", "--namespace", ns, "flyball-process-0", "--output", "jsonpath={.spec.holderIdentity}")
	bed.Apply(t, ns, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: flyball-process-9},
  spec: {holderIdentity: "`+identity+`", leaseDurationSeconds: 600, acquireTime: "2999-01-01T00:00:00.000000Z"}}`)
	testbed.Consistently(t, 3*time.Second, func() error {
		return testbed.Equal("gave way", strings.Contains(p.Log(), "gave up a claim"), false)
	})
}
