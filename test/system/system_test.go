// Package system tests the two binaries as a user runs them.
package system

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/test/testbed"
)

var flyball, sandbox = testbed.Root("bin", "flyball"), testbed.Root("bin", "flyball-sandbox")

// up starts the sandbox, and returns when it is ready.
func up(t *testing.T, args ...string) *testbed.Running {
	t.Helper()
	running := testbed.Background(t, testbed.Command(sandbox, append([]string{"up"}, args...)...))
	running.AwaitLog(t, "Ctrl-C")
	return running
}

// children returns the ids of the processes that the sandbox in dir has started.
func children(t *testing.T, dir string) (pids []int) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.pid"))
	testbed.Must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		testbed.Must(t, err)
		pid, err := strconv.Atoi(string(text))
		testbed.Must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func awaitEnded(t *testing.T, pids []int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		for _, pid := range pids {
			// An orphan that has ended stays a zombie until something reaps it.
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			if syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z ")) {
				return fmt.Errorf("process %d is left", pid)
			}
		}
		return nil
	})
}

func TestMakeRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	running := up(t, "--dir", dir, "--apply", testbed.Root("examples", "deployment.yaml"))
	printed := running.Log(t)
	for _, want := range []string{"default/web is rolled out", "kubectl --kubeconfig " + filepath.Join(dir, "hub.kubeconfig"), "no container runs"} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %q in:\n%s", want, printed)
		}
	}
	bed, err := testbed.Open(dir, "hub")
	testbed.Must(t, err)
	pods := bed.Pods(t, "default")
	testbed.Must(t, testbed.Equal("pods", len(pods), 3))

	t.Run("each slice serves its own controllers", func(t *testing.T) {
		for slice, collects := range map[string]bool{"garbagecollector": true, "main": false} {
			address, err := os.ReadFile(filepath.Join(bed.Dir, "flyball-"+slice+".address"))
			testbed.Must(t, err)
			testbed.Eventually(t, func() error {
				body, err := fetch(t, "http://"+string(address)+"/readyz?verbose")
				return errors.Join(err,
					testbed.Equal(slice+" collects", strings.Contains(body, "[+]garbage-collector-controller active"), collects),
					testbed.Equal(slice+" rolls out", strings.Contains(body, "[+]deployment-controller active"), !collects))
			})
		}
	})

	t.Run("a kind that arrives later is collected", func(t *testing.T) {
		bed.Apply(t, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {plural: notes, kind: Note}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
		bed.Apply(t, "default", `{apiVersion: example.com/v1, kind: Note, metadata: {name: note, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}}`)
		notes := bed.Dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "notes"})
		testbed.Eventually(t, func() error {
			list, err := notes.List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			return testbed.Equal("notes", len(list.Items), 0)
		})
	})

	t.Run("the directory is not shared", func(t *testing.T) {
		failsWith(t, "another sandbox is running", sandbox, "up", "--dir", dir)
	})

	pids := children(t, dir)
	testbed.Must(t, errors.Join(testbed.Equal("children", len(pids), 5), running.End(syscall.SIGINT)))
	awaitEnded(t, pids)

	running = up(t, "--dir", dir, "--no-controllers")
	bed, err = testbed.Open(dir, "hub")
	testbed.Must(t, err)
	for i, pod := range bed.Pods(t, "default") {
		testbed.Must(t, testbed.Equal("pod after a restart", pod.UID, pods[i].UID))
		pods[i].UID = ""
	}
	testbed.Must(t, testbed.Equal("last pod found again", pods[2].UID, ""))
	if runtime.GOOS == "linux" {
		pids = children(t, dir)
		running.Kill()
		awaitEnded(t, pids)
	}
}

func fetch(t *testing.T, url string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testbed.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func failsWith(t *testing.T, want, program string, args ...string) {
	t.Helper()
	out, err := testbed.Command(program, args...).CombinedOutput()
	if text := strings.TrimSpace(string(out)); err == nil || !strings.Contains(text, want) || strings.Contains(text, "\n") {
		t.Errorf("%v: want a failure and one line with %q; got %v and:\n%s", args, want, err, text)
	}
}

func TestABadStartGivesOneLine(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testbed.Must(t, err)
		return listener
	}
	taken, closed := listen(), listen()
	defer taken.Close()
	testbed.Must(t, closed.Close())
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		testbed.Must(t, os.WriteFile(path, []byte(content), 0o600))
		return "--kubeconfig=" + path
	}
	unreachable := file(fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
clusters: [{name: c, cluster: {server: "http://%s"}}]}`, closed.Addr()))

	failsWith(t, "cannot use the API server at http://"+closed.Addr().String(), flyball, "run", "--serve=", unreachable)
	failsWith(t, "address already in use", flyball, "run", "--serve="+taken.Addr().String(), unreachable)
	failsWith(t, "--kubeconfig", flyball, "run", "--serve=", file("clusters: {"))
	failsWith(t, "--kubeconfig", flyball, "run", "--serve=", "--kubeconfig="+filepath.Join(t.TempDir(), "absent"))
	failsWith(t, `did you mean "garbagecollector"?`, flyball, "run", "--controllers=garbagecolector", unreachable)
	failsWith(t, "--log-format", flyball, "run", "--log-format=xml", unreachable)
}

func TestVersionAndCompletion(t *testing.T) {
	for want, args := range map[string][]string{
		"flyball version ":             {"--version"},
		"complete -o default":          {"completion", "bash"},
		"garbage-collector-controller": {"__complete", "run", "--controllers", ""},
	} {
		if out, err := testbed.Command(flyball, args...).Output(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v gave %v, and no %q", args, err, want)
		}
	}
}
