package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/app"
	"github.com/flyball-io/flyball/internal/cli"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

const frontEndName = "kube-controller-manager"

func TestMain(m *testing.M) {
	// Commands that keep running set up the log of their whole process, so they run as links to this binary.
	if name := filepath.Base(os.Args[0]); name == frontEndName || name == "flyball" {
		app.Main()
	}
	testbed.Main(m)
}

// result is how a command ended.
type result struct {
	out, err string
	code     int
}

func flyball(t *testing.T, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := cli.Execute(t.Context(), append([]string{"flyball"}, args...), strings.NewReader(""), &stdout, &stderr)
	return result{stdout.String(), stderr.String(), code}
}

// admin runs a command on the shared sandbox.
func admin(t *testing.T, args ...string) result {
	return flyball(t, append(args, "--kubeconfig", testbed.Shared(t).Kubeconfig)...)
}

func (r result) exits(t *testing.T, code int) result {
	t.Helper()
	if r.code != code {
		t.Fatalf("exit status %d, want %d\n%s%s", r.code, code, r.out, r.err)
	}
	return r
}

func decode[T any](t *testing.T, r result) (report T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.out), &report); err != nil {
		t.Fatalf("%v\n%s%s", err, r.out, r.err)
	}
	return report
}

// contains ignores how much space lies between words.
func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// slice resolves a slice as `flyball run` does.
func slice(t *testing.T, s config.SliceConfig) loop.Slice {
	t.Helper()
	resolved, err := manager.Slice(&config.Config{Slices: []config.SliceConfig{s}}, s.Name)
	testbed.Must(t, err)
	return resolved
}

func replicaSet(name string, replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: testbed.Selector(name), Template: testbed.Template(name)},
	}
}
