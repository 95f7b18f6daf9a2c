// Package testbed is the fixture of all tests against a real API server.
//
// A Bed is a cluster. Controllers run on it inside the test, as a Process under their generated roles, or in a
// Program of their own. Tests wait with Eventually, and every Await method is built on that.
package testbed

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/discovery"
)

// Bed is one cluster of a running sandbox, seen as its administrator.
type Bed struct {
	// Dir holds the cluster's keys, logs and pid files.
	Dir        string
	Kubeconfig string
	REST       *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	stop   func()
	served atomic.Pointer[discovery.Snapshot]
}

// Every cache in a test, and in the programs that it starts, checks that no controller changes its objects.
func init() { _ = os.Setenv(cache.CheckVariable, "1") }

var shared struct {
	once      sync.Once
	args      []string
	bed       *Bed
	snapshots []*snapshot
	err       error

	// mu is held while the sandbox is reset.
	mu    sync.Mutex
	users int
	used  bool
}

// Main runs a package's tests; call it from TestMain. args go to `flyball-sandbox up` if a test asks for Shared.
func Main(m *testing.M, args ...string) {
	// These tests mostly wait, so more can run at once than there are cores. The command line overrides this.
	_ = flag.Set("test.parallel", "6")
	shared.args = args
	code := m.Run()
	for _, s := range shared.snapshots {
		_ = s.etcd.Close()
	}
	if shared.bed != nil {
		shared.bed.stop()
	}
	os.Exit(code)
}

// Shared returns the package's sandbox, starting it on first use. No controller runs in it. Unless another test is
// using the sandbox, it is first reset to what it held when new, so only tests that run at once see each other's objects.
func Shared(t testing.TB) *Bed {
	t.Helper()
	shared.once.Do(func() {
		if shared.bed, shared.err = start(shared.args); shared.err == nil {
			shared.snapshots, shared.err = takeSnapshots(shared.bed)
		}
	})
	Must(t, shared.err)

	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.used && shared.users == 0 {
		for _, s := range shared.snapshots {
			s.restore(t)
		}
		shared.bed.served.Store(nil)
	}
	shared.used = true
	shared.users++
	t.Cleanup(func() {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		shared.users--
	})
	return shared.bed
}

// Private starts a sandbox for one test that would disturb others. No controller runs in it.
func Private(t testing.TB, args ...string) *Bed {
	t.Helper()
	b, err := start(args)
	Must(t, err)
	t.Cleanup(b.stop)
	return b
}

// Root returns the path of a file in the repository.
func Root(elem ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elem...)...)
}

func start(args []string) (*Bed, error) {
	dir, err := os.MkdirTemp("", "flyball-test-")
	if err != nil {
		return nil, err
	}
	// With this plugin on, a role must also cover the owner references that its controller sets.
	args = append([]string{"up", "--no-controllers", "--dir", dir, "--apiserver-arg=--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}, args...)
	cmd := Command(Root("bin", "flyball-sandbox"), args...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the sandbox (`make build` makes it): %w", errors.Join(err, os.RemoveAll(dir)))
	}
	stop := func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, out)
		_ = cmd.Wait()
		_ = os.RemoveAll(dir)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "The sandbox is ready") {
			b, err := Open(dir, "hub")
			if err != nil {
				stop()
				return nil, err
			}
			b.stop = stop
			return b, nil
		}
	}
	stop()
	return nil, fmt.Errorf("the sandbox did not start: %s", &stderr)
}

// Open connects to a cluster of the sandbox that runs in dir.
func Open(dir, cluster string) (b *Bed, err error) {
	b = &Bed{Dir: filepath.Join(dir, cluster), Kubeconfig: filepath.Join(dir, cluster+".kubeconfig")}
	if b.REST, err = clientcmd.BuildConfigFromFlags("", b.Kubeconfig); err != nil {
		return nil, err
	}
	b.REST.QPS, b.REST.WarningHandler = -1, rest.NoWarnings{}
	if b.Client, err = kubernetes.NewForConfig(b.REST); err != nil {
		return nil, err
	}
	b.Dynamic, err = dynamic.NewForConfig(b.REST)
	return b, err
}

// Member returns a member cluster of a sandbox that was started with --members.
func (b *Bed) Member(t testing.TB, n int) *Bed {
	t.Helper()
	member, err := Open(filepath.Dir(b.Dir), "member-"+strconv.Itoa(n))
	Must(t, err)
	return member
}

// Namespace makes a namespace in which pods can be created.
func (b *Bed) Namespace(t testing.TB) string {
	t.Helper()
	ns, err := b.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	Must(t, err)
	_, err = b.Client.CoreV1().ServiceAccounts(ns.Name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		Must(t, err)
	}
	return ns.Name
}

// Kubectl runs kubectl and returns its output. It costs a process: in loops, use the clients.
func (b *Bed) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := b.KubectlCommand(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// KubectlCommand prepares a run of kubectl.
func (b *Bed) KubectlCommand(args ...string) *exec.Cmd {
	return Command(Root("bin", "flyball-sandbox"), append([]string{"kubectl", "--kubeconfig", b.Kubeconfig, "--cache-dir", filepath.Join(b.Dir, "kubectl")}, args...)...)
}

// Crash kills one of the cluster's processes, such as "kube-apiserver" or "etcd". The sandbox starts it
// again, and Crash returns when the API server is ready.
func (b *Bed) Crash(t testing.TB, process string) {
	t.Helper()
	file := filepath.Join(b.Dir, process+".pid")
	old, err := os.ReadFile(file)
	Must(t, err)
	pid, err := strconv.Atoi(string(old))
	Must(t, err)
	Must(t, syscall.Kill(pid, syscall.SIGKILL))
	Eventually(t, func() error {
		if now, err := os.ReadFile(file); err != nil || bytes.Equal(now, old) {
			return fmt.Errorf("%s has not been started again", process)
		}
		return b.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
}
