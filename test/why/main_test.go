package why_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "--members=1", "--nodes=1") }

// The exit statuses.
const healthy, mistaken, held, unknown = 0, 1, 2, 3

// run starts each of the named controllers under its own role.
func run(t *testing.T, bed *testbed.Bed, cfg *config.Config, names ...string) *testbed.Process {
	t.Helper()
	controllers, err := manager.Select(manager.Catalog(cfg), names)
	testbed.Must(t, err)
	p := testbed.NewProcess(t)
	for _, c := range controllers {
		bed.Start(t, p, loop.Options{Slice: testbed.SliceOf(c)})
	}
	p.Await(t, health.Active)
	return p
}

// scene is one case's namespace, and who asks.
type scene struct {
	*testbed.Bed
	t          *testing.T
	ns         string
	kubeconfig string
}

func newScene(t *testing.T) scene {
	bed := testbed.Shared(t)
	return scene{bed, t, bed.Namespace(t), bed.Kubeconfig}
}

// scenes runs the cases side by side, and returns when all have ended.
func scenes(t *testing.T, all map[string]func(scene)) {
	t.Run("cases", func(t *testing.T) {
		for name, play := range all {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				play(newScene(t))
			})
		}
	})
}

func (s scene) apply(documents ...string) {
	s.t.Helper()
	s.Apply(s.t, s.ns, strings.Join(documents, "\n---\n"))
}

func (s scene) flyball(args ...string) (string, int) {
	var out bytes.Buffer
	code := cli.Execute(s.t.Context(), append(append([]string{"flyball"}, args...), "--kubeconfig", s.kubeconfig), nil, &out, &out)
	return out.String(), code
}

// why waits until the answer has the exit status and, in this order, the texts.
func (s scene) why(object string, status int, texts ...string) (out string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		var code int
		out, code = s.flyball("why", object, "-n", s.ns)
		rest := out
		for _, text := range texts {
			var found bool
			if _, rest, found = strings.Cut(rest, text); !found {
				return fmt.Errorf("no %q in its place in:\n%s", text, out)
			}
		}
		return testbed.Equal("the exit status after\n"+out, code, status)
	})
	s.t.Logf("flyball why %s\n%s", object, out)
	return out
}

// as returns the scene as it is for an account that may read only the resources, which are a YAML list's inside.
// Its kubeconfig has the namespace.
func (s scene) as(resources string) scene {
	s.t.Helper()
	s.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: asker}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: asker}, rules: [{apiGroups: ["*"], verbs: [get, list], resources: [`+resources+`]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: asker}, roleRef: {kind: Role, name: asker}, subjects: [{kind: ServiceAccount, name: asker}]}`)
	config := s.AsAccount(s.t, s.ns, "asker")
	s.kubeconfig = filepath.Join(s.t.TempDir(), "kubeconfig")
	testbed.Must(s.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"real": {Server: config.Host, CertificateAuthorityData: config.CAData}, "dead": {Server: deadServer(s.t)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"asker": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"real": {Cluster: "real", AuthInfo: "asker", Namespace: s.ns}, "dead": {Cluster: "dead"}},
		CurrentContext: "real",
	}, s.kubeconfig))
	return s
}

// deadServer returns a loopback address with nothing behind its proxy.
func deadServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(server.Close)
	return server.URL
}

// deployment has two pods in the given state. spec continues the pod's.
func deployment(name, state, spec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {sandbox.flyball.io/state: %s}}
    spec: {containers: [{name: main, image: "example.com/app:1"}], %s}
`, name, state, spec)
}

const noPods = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: "0"}}}`
