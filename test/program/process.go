package program

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// Process is a running program. The test fails if it exits unasked, and prints the end of its log on failure.
type Process struct {
	PID int
	// Stop sends SIGTERM and waits for the exit.
	Stop func()
	// Kill sends SIGKILL in place of that.
	Kill func()

	name, log string
	exited    chan struct{}
}

// Start runs the program until the test ends.
func (p Program) Start(t testing.TB, bed *testbed.Bed) *Process {
	t.Helper()
	log, err := os.CreateTemp(bed.Dir, p.Name+"-*.log")
	testbed.Must(t, err)
	defer log.Close()
	cmd := p.Prepare(t, bed)
	cmd.Stdout, cmd.Stderr = log, log
	testbed.Must(t, cmd.Start())
	process := &Process{PID: cmd.Process.Pid, name: p.Name, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(process.exited)
	}()
	var ending sync.Once
	end := func(signal syscall.Signal) {
		if process.Exited() {
			t.Errorf("%s ended by itself: %v", p.Name, cmd.ProcessState)
			return
		}
		_ = cmd.Process.Signal(signal)
		select {
		case <-process.exited:
		case <-time.After(testbed.Patience):
			t.Errorf("%s did not stop on SIGTERM", p.Name)
			_ = cmd.Process.Kill()
		}
	}
	process.Stop = func() { ending.Do(func() { end(syscall.SIGTERM) }) }
	process.Kill = func() { ending.Do(func() { end(syscall.SIGKILL) }) }
	t.Cleanup(func() {
		process.Stop()
		if log := process.Log(t); t.Failed() {
			t.Logf("the end of %s's log:\n%s", p.Name, log[max(0, len(log)-1500):])
		}
	})
	return process
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Log returns what the process has printed.
func (p *Process) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(p.log)
	testbed.Must(t, err)
	return string(log)
}

// AwaitLog waits until the process has printed the text.
func (p *Process) AwaitLog(t testing.TB, text string) {
	t.Helper()
	p.await(t, func() error {
		if !strings.Contains(p.Log(t), text) {
			return fmt.Errorf("%s has not printed %q", p.name, text)
		}
		return nil
	})
}

// AwaitWork waits until the core controllers furnish a new namespace.
func (p *Process) AwaitWork(t testing.TB, bed *testbed.Bed) {
	t.Helper()
	core := bed.Client.CoreV1()
	ns, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "canary-"}}, metav1.CreateOptions{})
	testbed.Must(t, err)
	p.await(t, func() error {
		_, noAccount := core.ServiceAccounts(ns.Name).Get(t.Context(), "default", metav1.GetOptions{})
		_, noCA := core.ConfigMaps(ns.Name).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(noAccount, noCA)
	})
}

func (p *Process) await(t testing.TB, check func() error) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if p.Exited() {
			t.Fatalf("%s has ended", p.name)
		}
		return check()
	})
}
