package cli_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/cache"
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

func background(t *testing.T, program string, args ...string) *testbed.Running {
	t.Helper()
	cmd := testbed.Command(program, args...)
	// With no other environment it can find no cluster but the one that it is given.
	cmd.Env = []string{cache.CheckVariable + "=1"}
	return testbed.Background(t, cmd)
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
