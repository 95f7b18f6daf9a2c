//go:build extended

package faults

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/test/testbed"
)

// process is a running flyball, behind a proxy of its own.
type process struct {
	*proxy
	cmd       *exec.Cmd
	log       string
	readyzURL string
	probes    *http.Client
	exited    chan struct{}
	// ended is set once the test has ended the process, or has seen it exit.
	ended bool
}

// build is a flyball binary, and what it needs in its environment.
type build struct {
	path string
	env  []string
}

// A data race, a panic and a role that falls short are failures whatever comes of them. Each front end has its own log format.
var (
	alarming = regexp.MustCompile(`DATA RACE|(msg=|\] "|"msg":"|\t)panic\b`)
	refused  = regexp.MustCompile(`is forbidden: User`)
)

// start runs the program until the test ends.
func (g *rig) start(t testing.TB, b build, what program) *process {
	log, err := os.CreateTemp(g.hub.Dir, "flyball-"+what.account+"-*.log")
	testbed.Must(t, err)
	defer log.Close()
	p := &process{proxy: g.newProxy(t, g.hub, g.account(t, what.account)), log: log.Name(), exited: make(chan struct{})}
	p.probes, err = rest.HTTPClientFor(rest.AnonymousClientConfig(g.hub.REST))
	testbed.Must(t, err)
	address := freeAddress(t)
	scheme, serveFlags := what.serveOn(address)
	p.readyzURL = scheme + "://" + address + "/readyz?verbose"

	p.cmd = testbed.Command(b.path, slices.Concat(what.args, serveFlags, []string{"--kubeconfig", p.kubeconfig})...)
	p.cmd.Dir = g.hub.Dir
	if what.dir != "" {
		p.cmd.Dir = what.dir
	}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = append(os.Environ(), b.env...)
	testbed.Must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.end(t, syscall.SIGTERM)
		text := p.printed(t)
		at := alarming.FindStringIndex(text)
		if at == nil && !g.mayBeRefused() {
			at = refused.FindStringIndex(text)
		}
		if at != nil {
			t.Errorf("flyball printed:\n%s", text[max(0, at[0]-300):min(len(text), at[1]+3000)])
		}
		if t.Failed() {
			g.keep(t, p.log, []byte(text))
		}
	})
	return p
}

// freeAddress draws from between the sandbox's ports and those that the kernel gives to outgoing connections.
func freeAddress(t testing.TB) (address string) {
	testbed.Eventually(t, func() error {
		address = fmt.Sprint("127.0.0.1:", 30000+rand.IntN(2700))
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return address
}

func (p *process) printed(t testing.TB) string {
	text, err := os.ReadFile(p.log)
	testbed.Must(t, err)
	return string(text)
}

func (p *process) lastPrinted(t testing.TB) string {
	text := p.printed(t)
	return text[max(0, len(text)-3000):]
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(t testing.TB, s syscall.Signal) {
	if err := p.cmd.Process.Signal(s); err != nil {
		t.Errorf("flyball ended by itself:\n%s", p.lastPrinted(t))
	}
}

// end sends the signal and waits for the exit.
func (p *process) end(t testing.TB, s syscall.Signal) {
	if p.ended {
		return
	}
	p.ended = true
	p.signal(t, s)
	select {
	case <-p.exited:
	case <-time.After(testbed.Patience):
		t.Errorf("flyball did not end on %v", s)
		_ = p.cmd.Process.Kill()
	}
}

// readyz returns the process's account of its controllers, with a last line that is "ok" if it is ready.
func (p *process) readyz() (string, error) {
	response, err := p.probes.Get(p.readyzURL)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	return string(body), errors.Join(err, response.Body.Close())
}

// awaitReport waits until the process's answer to /readyz is as wanted.
func (p *process) awaitReport(t testing.TB, wanted string, holds func(report string) bool) {
	testbed.Eventually(t, func() error {
		if p.hasExited() {
			t.Fatalf("flyball has exited:\n%s", p.lastPrinted(t))
		}
		report, err := p.readyz()
		if err == nil && !holds(report) {
			return fmt.Errorf("flyball is not %s:\n%s", wanted, report)
		}
		return err
	})
}

func isReady(report string) bool { return strings.HasSuffix(report, "\nok\n") }

func (p *process) awaitReady(t testing.TB) { p.awaitReport(t, "ready", isReady) }

func (p *process) awaitInCharge(t testing.TB) {
	p.awaitReport(t, "in charge", func(report string) bool {
		return isReady(report) && !strings.Contains(report, " standby") && !strings.Contains(report, " dormant")
	})
}
