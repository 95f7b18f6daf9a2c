//go:build extended

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/test/testbed"
)

// process is a running flyball, behind a proxy of its own.
type process struct {
	*proxy
	*testbed.Running
	readyzURL string
	probes    *http.Client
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
	probes, err := rest.HTTPClientFor(rest.AnonymousClientConfig(g.hub.REST))
	testbed.Must(t, err)
	address := testbed.FreeAddress(t)
	scheme, serveFlags := what.serveOn(address)
	p := &process{proxy: g.newProxy(t, g.hub, g.account(t, what.account)), readyzURL: scheme + "://" + address + "/readyz?verbose", probes: probes}
	cmd := testbed.Command(b.path, slices.Concat(what.args, serveFlags, []string{"--kubeconfig", p.kubeconfig})...)
	cmd.Dir = cmp.Or(what.dir, g.hub.Dir)
	cmd.Env = append(os.Environ(), b.env...)
	p.Running = testbed.Background(t, cmd)
	t.Cleanup(func() {
		p.Stop()
		text := p.Log(t)
		at := alarming.FindStringIndex(text)
		if at == nil && !g.mayBeRefused() {
			at = refused.FindStringIndex(text)
		}
		if at != nil {
			t.Errorf("flyball printed:\n%s", text[max(0, at[0]-300):min(len(text), at[1]+3000)])
		}
		if t.Failed() {
			g.keep(t, fmt.Sprintf("flyball-%s-%d.log", what.account, p.PID), []byte(text))
		}
	})
	return p
}

func (p *process) signal(t testing.TB, s syscall.Signal) {
	if p.Exited() {
		t.Error("flyball ended by itself")
		return
	}
	testbed.Must(t, syscall.Kill(p.PID, s))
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
		if p.Exited() {
			t.Fatal("flyball has exited")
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
