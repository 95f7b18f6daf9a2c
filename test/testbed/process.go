package testbed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// Process is one or more engines that run inside the test until it ends. The test fails if the API server
// refuses them a request for want of a right, or if a sync panics. Their log is printed if it fails.
type Process struct {
	*Traffic
	Engines []*loop.Engine
	// MayBeRefused and MayPanic excuse a process that is meant to be short of a right, or to panic.
	MayBeRefused, MayPanic bool

	stops []func()
	mu    sync.Mutex
	log   bytes.Buffer
}

// NewProcess returns a process with no engine yet, so that a Fault can be set before the first request.
func NewProcess(t testing.TB) *Process {
	p := &Process{Traffic: &Traffic{}}
	t.Cleanup(func() {
		p.Stop()
		if refused := slices.Compact(p.refused); len(refused) > 0 && !p.MayBeRefused {
			t.Errorf("the role does not cover: %s", strings.Join(refused[:min(len(refused), 5)], "; "))
		}
		if strings.Contains(p.Log(), "msg=panic") && !p.MayPanic {
			t.Error("a controller panicked")
		}
		if log := p.Log(); t.Failed() {
			t.Logf("the end of flyball's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	return p
}

// Run starts each controller as a slice of its own, under exactly its generated role, and waits until all are active.
// Controllers serve the whole cluster, so tests that run the same one cannot be parallel; their subtests can.
func (b *Bed) Run(t testing.TB, controllers ...loop.Controller) *Process {
	t.Helper()
	p := NewProcess(t)
	for _, c := range controllers {
		b.Start(t, p, loop.Options{Slice: SliceOf(c)})
	}
	p.Await(t, health.Active)
	return p
}

// RunStock runs the controllers as kube-controller-manager would: under stock RBAC alone, each with its stock account.
func (b *Bed) RunStock(t testing.TB, controllers ...loop.Controller) *Process {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(b.Dir, "kube-controller-manager.kubeconfig"))
	Must(t, err)
	p := NewProcess(t)
	b.Start(t, p, loop.Options{Slice: SliceOf(controllers...), REST: config, Account: func(name string) (*rest.Config, error) {
		b.ApplyObject(t, metav1.NamespaceSystem, &corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Name: name}})
		account := b.AsAccount(t, metav1.NamespaceSystem, name)
		account.Wrap(p.Wrap)
		return account, nil
	}})
	p.Await(t, health.Active)
	return p
}

// SliceOf returns a slice of the controllers, named after them.
func SliceOf(controllers ...loop.Controller) loop.Slice {
	var names string
	for _, c := range controllers {
		names += c.Name
	}
	name := fmt.Sprintf("%s-%x", strings.Trim(names[:min(len(names), 20)], "-"), crc32.ChecksumIEEE([]byte(names)))
	return loop.Slice{Name: name, Controllers: controllers}
}

// Start adds an engine to the process, without waiting for it. Unless opts says otherwise it runs under
// the slice's generated role, with a lease long enough for a busy machine, and with FLYBALL_TEST_SHARDS ranges.
func (b *Bed) Start(t testing.TB, p *Process, opts loop.Options) *loop.Engine {
	t.Helper()
	if opts.REST == nil {
		opts.REST = b.Grant(t, opts.Needs())
	}
	opts.REST = rest.CopyConfig(opts.REST)
	opts.REST.Wrap(p.Wrap)
	opts.Timing = cmp.Or(opts.Timing, claim.TimingFor(time.Minute))
	if text := os.Getenv("FLYBALL_TEST_SHARDS"); text != "" {
		shards, err := strconv.Atoi(text)
		Must(t, err)
		opts.Shards = cmp.Or(opts.Shards, shards)
	}
	opts.Log = slog.New(slog.NewTextHandler(logWriter{p}, nil))
	engine, err := loop.New(t.Context(), opts)
	Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	p.Engines, p.stops = append(p.Engines, engine), append(p.stops, func() { cancel(); running.Wait() })
	return engine
}

// Grant applies a slice's account and roles for what is served now, waits for them to hold, and returns its credentials.
func (b *Bed) Grant(t testing.TB, needs rbac.Needs) *rest.Config {
	t.Helper()
	served := b.Discover(t)
	for _, obj := range needs.Objects(served) {
		b.ApplyObject(t, "", obj)
	}
	config := b.AsAccount(t, rbac.Namespace, rbac.Account(needs.Slice))
	conn, err := wire.Dial(config)
	Must(t, err)
	Eventually(t, func() error {
		missing, err := rbac.Missing(t.Context(), conn, slices.Concat(needs.Fixed, needs.DiscoveredRights(served)))
		return cmp.Or(err, Equal("rights not yet in force", len(missing), 0))
	})
	return config
}

// AsAccount returns the credentials of a ServiceAccount.
func (b *Bed) AsAccount(t testing.TB, namespace, name string) *rest.Config {
	t.Helper()
	token, err := b.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Must(t, err)
	config := rest.AnonymousClientConfig(b.REST)
	config.BearerToken = token.Status.Token
	return config
}

// Stop ends the process cleanly, as SIGTERM would.
func (p *Process) Stop() {
	var stopping sync.WaitGroup
	for _, stop := range p.stops {
		stopping.Go(stop)
	}
	stopping.Wait()
}

// Reports returns the health of the process's controllers.
func (p *Process) Reports() []health.Report {
	var reports []health.Report
	for _, e := range p.Engines {
		reports = append(reports, e.Reports()...)
	}
	return reports
}

// Await waits until every controller of the process is in the state.
func (p *Process) Await(t testing.TB, state health.State) {
	t.Helper()
	Eventually(t, func() error {
		for _, r := range p.Reports() {
			if r.State != state {
				return fmt.Errorf("want %s, have %+v", state, r)
			}
		}
		return nil
	})
}

// AwaitProblem waits until a controller names a problem whose subject or message contains the text.
func (p *Process) AwaitProblem(t testing.TB, text string) {
	t.Helper()
	Eventually(t, func() error {
		for _, r := range p.Reports() {
			if slices.ContainsFunc(r.Problems, func(problem health.Problem) bool { return strings.Contains(problem.Subject+": "+problem.Message, text) }) {
				return nil
			}
		}
		return fmt.Errorf("no problem with %q in %+v", text, p.Reports())
	})
}

// Log returns what the process has logged.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

type logWriter struct{ p *Process }

func (w logWriter) Write(line []byte) (int, error) {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	return w.p.log.Write(line)
}
