package storage

import (
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/core/storage/attachdetach"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAForcedDetachKeepsItsDeadlineUnderNewHolders(t *testing.T) {
	const patience = 6 * time.Second
	s := newSpace(t)
	patient := attachdetach.Controller(attachdetach.Options{Patience: patience})
	p := s.start(nil, binding, patient)
	s.mounted()
	s.status("node/NS-a", notReady)
	stranded := time.Now()
	s.remove("pod/first")
	testbed.Eventually(t, func() error {
		p.AwaitPause(t, s.ns)
		p.Stop()
		state := s.read(s.on("a"), attachmentState)
		if waited := time.Since(stranded); state != "" && waited < patience {
			t.Fatalf("detached after %v", waited)
		}
		p = s.start(nil, binding, patient)
		return testbed.Equal("the attachment's grace period", state, "0")
	})
	s.moves()
}
