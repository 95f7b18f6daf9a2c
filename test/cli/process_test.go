package cli_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

// linkTo returns a path of that name, which runs flyball.
func linkTo(t *testing.T, name string) string {
	t.Helper()
	self, err := os.Executable()
	testbed.Must(t, err)
	link := filepath.Join(t.TempDir(), name)
	testbed.Must(t, os.Symlink(self, link))
	return link
}

// process is a command that runs until the test ends.
type process struct {
	logFile string
	// stop sends SIGTERM, and wait does not. Both return how it ended.
	stop, wait func() error
}

func background(t *testing.T, program string, args ...string) process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testbed.Must(t, err)
	defer log.Close()
	cmd := testbed.Command(program, args...)
	// With no environment it can find no cluster but the one that it is given.
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	testbed.Must(t, cmd.Start())
	p := process{logFile: log.Name(), wait: sync.OnceValue(cmd.Wait)}
	p.stop = func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return p.wait()
	}
	t.Cleanup(func() {
		_ = p.stop()
		if text := p.log(); t.Failed() {
			t.Logf("the end of its log:\n%s", text[max(0, len(text)-6000):])
		}
	})
	return p
}

func (p process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func (p process) awaitLog(t *testing.T, text string) {
	t.Helper()
	testbed.Eventually(t, func() error { return testbed.Equal("logged "+text, strings.Contains(p.log(), text), true) })
}

// answer has the code 0 if there was none.
type answer struct {
	code   int
	header http.Header
	body   string
}

func get(t *testing.T, client *http.Client, url string) answer {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testbed.Must(t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}
