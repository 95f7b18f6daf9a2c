package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
)

// Running is a program that runs beside the test. The test fails if the program exits unasked,
// and prints the end of the program's output on any failure.
type Running struct {
	PID int

	t         testing.TB
	name, log string
	cmd       *exec.Cmd
	ending    sync.Once
	exited    chan struct{}
	// exitErr is set when exited is closed.
	exitErr error
}

// Background runs a command, made by Command, until the test ends.
func Background(t testing.TB, cmd *exec.Cmd) *Running {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	Must(t, cmd.Start())
	r := &Running{PID: cmd.Process.Pid, t: t, name: filepath.Base(cmd.Path), log: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		r.exitErr = cmd.Wait()
		close(r.exited)
	}()
	t.Cleanup(func() {
		r.Stop()
		log := r.Log(t)
		if strings.Contains(log, cache.ChangedMessage) {
			t.Errorf("%s: %s", r.name, cache.ChangedMessage)
		}
		if t.Failed() {
			t.Logf("the end of %s's output:\n%s", r.name, log[max(0, len(log)-4000):])
		}
	})
	return r
}

// End sends the signal, waits for the exit and returns the program's error.
func (r *Running) End(signal syscall.Signal) error {
	r.ending.Do(func() {
		if r.Exited() {
			r.t.Errorf("%s ended by itself: %v", r.name, r.cmd.ProcessState)
		}
		_ = r.cmd.Process.Signal(signal)
	})
	return r.Wait()
}

// Stop ends the program with SIGTERM.
func (r *Running) Stop() { _ = r.End(syscall.SIGTERM) }

// Kill ends the program with SIGKILL.
func (r *Running) Kill() { _ = r.End(syscall.SIGKILL) }

// Wait is for a program that is meant to exit. It returns the program's error.
func (r *Running) Wait() error {
	r.ending.Do(func() {})
	select {
	case <-r.exited:
	case <-time.After(Patience):
		r.t.Errorf("%s did not end", r.name)
		_ = r.cmd.Process.Kill()
		<-r.exited
	}
	return r.exitErr
}

// Exited reports whether the program has ended.
func (r *Running) Exited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// Log returns what the program has printed.
func (r *Running) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(r.log)
	Must(t, err)
	return string(log)
}

// AwaitLog waits until the program has printed the text.
func (r *Running) AwaitLog(t testing.TB, text string) {
	t.Helper()
	r.whileRunning(t, func() error {
		if !strings.Contains(r.Log(t), text) {
			return fmt.Errorf("%s has not printed %q", r.name, text)
		}
		return nil
	})
}

// AwaitWork waits until the core controllers furnish a new namespace.
func (r *Running) AwaitWork(t testing.TB, bed *Bed) {
	t.Helper()
	core := bed.Client.CoreV1()
	ns, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "canary-"}}, metav1.CreateOptions{})
	Must(t, err)
	r.whileRunning(t, func() error {
		_, noAccount := core.ServiceAccounts(ns.Name).Get(t.Context(), "default", metav1.GetOptions{})
		_, noCA := core.ConfigMaps(ns.Name).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(noAccount, noCA)
	})
}

// whileRunning is Eventually, but gives up when the program ends.
func (r *Running) whileRunning(t testing.TB, check func() error) {
	t.Helper()
	Eventually(t, func() error {
		if r.Exited() {
			t.Fatalf("%s has ended", r.name)
		}
		return check()
	})
}
