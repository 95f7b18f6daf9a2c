// Package child supervises the processes that the sandbox starts.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Spec describes a process. Its output goes to Dir/Name.log and its id to Dir/Name.pid.
type Spec struct {
	Dir, Name string
	Argv      []string
	// Env holds defaults, which the sandbox's own environment overrides.
	Env []string
	// Grace is how long the process gets between SIGTERM and SIGKILL.
	Grace time.Duration
	// Hold, if set, names a file that keeps the process stopped for as long as it exists.
	Hold string
}

// Process is a child that is started again whenever it exits, until Stop.
type Process struct {
	spec   Spec
	cancel context.CancelFunc
	exited chan error
	done   chan struct{}
}

// Start launches the process.
func Start(spec Spec) *Process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{spec: spec, cancel: cancel, exited: make(chan error, 1), done: make(chan struct{})}
	go p.supervise(ctx)
	return p
}

// Stop ends the process and waits for it.
func (p *Process) Stop() {
	p.cancel()
	<-p.done
}

// Await polls ready until it passes. It fails as soon as the process exits, quoting its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case exit := <-p.exited:
			return fmt.Errorf("%s exited (%w): %s; see %s", p.spec.Name, exit, p.lastLine(), p.file(".log"))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w; see %s", p.spec.Name, err, p.file(".log"))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *Process) supervise(ctx context.Context) {
	defer close(p.done)
	// Linux sends the parent-death signal when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for ctx.Err() == nil {
		select {
		case p.exited <- p.runUnlessHeld(ctx):
		default:
		}
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// run runs the process once and says why it ended.
func (p *Process) run(ctx context.Context) error {
	log, err := os.OpenFile(p.file(".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, p.spec.Argv[0], p.spec.Argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, slices.Concat(p.spec.Env, os.Environ())
	cmd.SysProcAttr = attributes()
	if p.spec.Grace > 0 {
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = p.spec.Grace
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// The file only helps people and tests to find the process.
	_ = os.WriteFile(p.file(".pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
	defer os.Remove(p.file(".pid"))
	if err := cmd.Wait(); err != nil {
		return err
	}
	return os.ErrProcessDone
}

func (p *Process) file(suffix string) string { return filepath.Join(p.spec.Dir, p.spec.Name+suffix) }

func (p *Process) lastLine() string {
	data, _ := os.ReadFile(p.file(".log"))
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
