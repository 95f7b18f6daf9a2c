package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAProcessIsUnreadyUntilItHasReadItsKeys(t *testing.T) {
	bed := testbed.Shared(t)
	pki := func(name string) string { return filepath.Join(bed.Dir, "pki", name) }
	rootCA := func(c *config.Config, path string) { c.Identity.RootCAFile = path }
	for name, tt := range map[string]struct {
		controller, file string
		configure        func(c *config.Config, path string)
	}{
		"one signer's key": {"csrsigning", "ca.key", func(c *config.Config, path string) {
			c.Identity.KubeletServingCA = csrsigner.Files{CertFile: pki("ca.crt"), KeyFile: path}
		}},
		"the key for tokens":          {"serviceaccount-token", "sa.key", func(c *config.Config, path string) { c.Identity.ServiceAccountKeyFile = path }},
		"the root CA, for tokens":     {"serviceaccount-token", "ca.crt", rootCA},
		"the root CA, for namespaces": {"root-ca-cert-publisher", "ca.crt", rootCA},
		"the root CA, for the bundle": {"kube-apiserver-serving-clustertrustbundle-publisher-controller", "ca.crt", rootCA},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "mistyped")
			cfg := config.Config{Slices: []config.SliceConfig{{Name: "keys", Controllers: []string{tt.controller}}}}
			tt.configure(&cfg, path)
			s, err := manager.Slice(&cfg, "keys")
			testbed.Must(t, err)
			engine := bed.Start(t, testbed.NewProcess(t), loop.Options{Slice: s})
			page := func(path string) *httptest.ResponseRecorder {
				answer := httptest.NewRecorder()
				manager.Routes(engine, false).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
				return answer
			}
			answers := func(path string, code int) func() error {
				return func() error { return testbed.Equal("the status of "+path, page(path).Code, code) }
			}
			testbed.Eventually(t, engine.Joined)
			testbed.Consistently(t, 2*time.Second, answers("/readyz", http.StatusServiceUnavailable))
			testbed.Must(t, answers("/livez", http.StatusOK)())
			contains(t, page("/readyz?verbose").Body.String(), "[-]"+s.Controllers[0].Name+" has not read its files", path)

			testbed.Must(t, os.Symlink(pki(tt.file), path))
			testbed.Eventually(t, answers("/readyz", http.StatusOK))
			testbed.Must(t, os.Remove(path))
			testbed.Consistently(t, 3*time.Second, answers("/readyz", http.StatusOK))
		})
	}
}
