//go:build extended

package faults

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/flyball-io/flyball/test/testbed"
)

// process is a running flyball, behind a proxy of its own.
type process struct {
	*proxy
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	ended  bool
}

// build is a flyball binary, and what it needs in its environment.
type build struct {
	path string
	env  []string
}

var (
	config = testbed.Root("test", "faults", "flyball.yaml")
	// A data race, a panic and a role that falls short are failures whatever comes of them.
	alarming = regexp.MustCompile(`DATA RACE|msg=panic`)
	refused  = regexp.MustCompile(`is forbidden: User`)
	serving  = regexp.MustCompile(`msg=serving address=(\S+)`)
)

// start runs a slice under its generated role until the test ends.
func (g *rig) start(t testing.TB, b build, slice string, args ...string) *process {
	log, err := os.CreateTemp(g.hub.Dir, "flyball-*.log")
	testbed.Must(t, err)
	defer log.Close()
	p := &process{proxy: g.newProxy(t, g.hub, g.accounts[slice]), log: log.Name(), exited: make(chan struct{})}
	args = append([]string{"run", "--config", config, "--slice", slice, "--kubeconfig", p.kubeconfig, "--serve", "127.0.0.1:0"}, args...)
	p.cmd = testbed.Command(b.path, args...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, append(os.Environ(), b.env...)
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

func (p *process) printed(t testing.TB) string {
	text, err := os.ReadFile(p.log)
	testbed.Must(t, err)
	return string(text)
}

func (p *process) signal(t testing.TB, s syscall.Signal) {
	if err := p.cmd.Process.Signal(s); err != nil {
		text := p.printed(t)
		t.Errorf("flyball ended by itself:\n%s", text[max(0, len(text)-3000):])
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

// await waits until the process is ready and, if it is to be in charge, has no controller standing by.
func (p *process) await(t testing.TB, inCharge bool) *process {
	testbed.Eventually(t, func() error {
		text := p.printed(t)
		address := serving.FindStringSubmatch(text)
		if address == nil {
			return fmt.Errorf("flyball is not serving:\n%s", text)
		}
		response, err := http.Get("http://" + address[1] + "/readyz?verbose")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK || inCharge && (strings.Contains(string(body), " standby") || strings.Contains(string(body), " dormant")) {
			return fmt.Errorf("flyball is not ready:\n%s", body)
		}
		return err
	})
	return p
}
