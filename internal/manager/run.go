package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/kit"
)

// startTimeout bounds the checks at start, so that a server that never answers gives an error.
const startTimeout = 30 * time.Second

// Process is one slice, about to run. A controller names the CRDs that it needs in loop.Controller.CRDs.
type Process struct {
	loop.Options
	// InstallCRDs creates or updates the CRDs that the controllers declare.
	InstallCRDs bool
	// Remedy says how to grant rights that are missing.
	Remedy string
	// config is where the process's client, start and stop are set.
	config config.Config
}

// NewProcess resolves the named slice. The caller adds REST and Log.
func NewProcess(c *config.Config, name string) (Process, error) {
	slice, err := Slice(c, name)
	if err != nil {
		return Process{}, err
	}
	return Process{Options: loop.Options{Slice: slice, Timing: c.Timing(), QPS: c.Client.QPS, Burst: c.Client.Burst}, config: *c}, nil
}

// Run is the life of every process: it starts, calls serve with the engine, and works until ctx ends.
// What serve returns is called once the controllers have stopped.
func (p Process) Run(ctx context.Context, serve func(*loop.Engine) (stop func(), _ error)) error {
	if err := p.setUpClient(); err != nil {
		return err
	}
	engine, err := p.preparePatiently(ctx)
	if ctx.Err() != nil {
		return nil // Being stopped is no failure.
	}
	if err != nil {
		return err
	}
	stopServing, err := serve(engine)
	if err != nil {
		return err
	}
	defer stopServing()
	return p.work(ctx, engine)
}

func (p *Process) setUpClient() error {
	p.REST = rest.CopyConfig(p.REST)
	p.REST.ContentType = cmp.Or(p.config.Client.ContentType, p.REST.ContentType)
	if !p.config.Client.StockAccounts {
		return nil
	}
	p.REST.UserAgent = "flyball/" + version.String()
	account, err := kit.AccountEach(p.REST, metav1.NamespaceSystem)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	p.Account = func(name string) (*rest.Config, error) { return account(name), nil }
	return nil
}

// preparePatiently tries Prepare for as long as the config allows.
func (p Process) preparePatiently(ctx context.Context) (*loop.Engine, error) {
	var told string
	since := time.Now()
	for {
		engine, err := p.Prepare(ctx)
		if err == nil || ctx.Err() != nil {
			return engine, err
		}
		_, unreachable := errors.AsType[*url.Error](err)
		if unreachable && p.config.WaitForServer {
			since = time.Now()
		} else if time.Since(since) >= p.config.StartPatience.Duration {
			return nil, err
		}
		if err.Error() != told {
			told = err.Error()
			p.Log.Warn("cannot start yet", "cause", err)
		}
		signal.Sleep(ctx, time.Second, nil)
	}
}

// work runs the engine until ctx ends, and then waits for it as long as the config allows.
func (p Process) work(ctx context.Context, engine *loop.Engine) error {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		engine.Run(ctx)
	}()
	<-ctx.Done()
	var late <-chan time.Time
	timeout := p.config.ShutdownTimeout
	if timeout != nil {
		if timeout.Duration == 0 {
			return nil
		}
		late = time.After(timeout.Duration)
	}
	select {
	case <-stopped:
		return nil
	case <-late:
		return fmt.Errorf("the controllers did not stop within the shutdown timeout of %v; their claims end with the Lease", timeout.Duration)
	}
}

// Prepare reaches the cluster, checks the process's rights and installs its CRDs. The engine is then ready to Run.
func (p Process) Prepare(ctx context.Context) (*loop.Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	engine, err := loop.New(ctx, p.Options)
	if err != nil {
		return nil, err
	}
	missing, err := engine.MissingRights(ctx)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("missing permission to %s; %s", describe(missing), p.Remedy)
	}
	if p.InstallCRDs {
		if err := engine.InstallCRDs(ctx); err != nil {
			return nil, fmt.Errorf("%w; %s", err, p.Remedy)
		}
	}
	cmp.Or(p.Log, slog.Default()).Info("starting", "version", version.String(), "slice", p.Name, "controllers", len(p.Controllers), "server", p.REST.Host)
	return engine, nil
}

func describe(rights []rbac.Right) string {
	const shown = 5
	var words []string
	for _, r := range rights[:min(len(rights), shown)] {
		words = append(words, r.String())
	}
	if len(rights) > shown {
		words = append(words, fmt.Sprintf("and %d more", len(rights)-shown))
	}
	return strings.Join(words, ", ")
}
