package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/flagz"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/version"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager/logging"
	"github.com/flyball-io/flyball/kit"
)

// startTimeout bounds the checks at start, so that a server that never answers gives an error.
const startTimeout = 30 * time.Second

// Process is one slice, about to run. All that it does follows from Config; the fields below Config only word what it says.
type Process struct {
	loop.Options
	Config config.Config
	// Remedy says how to grant rights that are missing.
	Remedy string
	// Warnings are logged at start.
	Warnings []Warning
	// Flags are the command line, as /flagz shows it.
	Flags flagz.Reader

	sliceConfig config.SliceConfig
}

// Warning is a line for the log, whose cause is found before the log is set up.
type Warning struct {
	Message string
	Details []any
}

// NewProcess resolves the named slice.
func NewProcess(c *config.Config, name string) (Process, error) {
	slice, err := Slice(c, name)
	if err != nil {
		return Process{}, err
	}
	return Process{
		Options:     loop.Options{Slice: slice, Timing: c.Timing(), QPS: c.Client.QPS, Burst: c.Client.Burst},
		Config:      *c,
		Flags:       flagz.NamedFlagSetsReader{},
		sliceConfig: *c.Slice(name),
	}, nil
}

// Run sets up the log, the client and the ports, reaches the cluster, and runs the controllers until ctx ends.
func (p Process) Run(ctx context.Context, stdout, stderr io.Writer) (err error) {
	if err := utilfeature.DefaultMutableFeatureGate.SetFromMap(p.Config.LibraryGates); err != nil {
		return err
	}
	p.Log, err = logging.Start(p.Config.Log, stdout, stderr)
	if err != nil {
		return err
	}
	defer klog.Flush()
	p.LogWarnings(p.Log)
	if err := p.setUpClient(); err != nil {
		return err
	}
	var ports ports
	defer ports.close()
	if err := ports.open(p); err != nil {
		return err
	}
	engine, err := p.preparePatiently(ctx)
	if ctx.Err() != nil {
		return nil // Being stopped is no failure.
	}
	if err != nil {
		return err
	}
	ports.show(engine)
	return p.work(ctx, engine)
}

// LogWarnings logs the Warnings.
func (p Process) LogWarnings(log *slog.Logger) {
	for _, w := range p.Warnings {
		log.Warn(w.Message, w.Details...)
	}
}

func (p *Process) setUpClient() (err error) {
	p.REST, err = p.Config.Cluster.REST()
	if err != nil {
		return err
	}
	p.REST.ContentType = cmp.Or(p.Config.Client.ContentType, p.REST.ContentType)
	if !p.Config.Client.StockAccounts {
		return nil
	}
	p.REST.UserAgent = "flyball/" + version.String()
	account, err := kit.AccountEach(p.REST, metav1.NamespaceSystem)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	process := p.REST
	p.Account = func(name string) (*rest.Config, error) {
		config := account(name)
		wire.TrustLike(config, process)
		return config, nil
	}
	return nil
}

// preparePatiently tries Prepare for as long as the config allows.
func (p Process) preparePatiently(ctx context.Context) (*loop.Engine, error) {
	var lastLogged string
	since := time.Now()
	for {
		engine, err := p.Prepare(ctx)
		if err == nil || ctx.Err() != nil {
			return engine, err
		}
		_, unreachable := errors.AsType[*url.Error](err)
		if unreachable && p.Config.WaitForServer {
			since = time.Now()
		} else if time.Since(since) >= p.Config.StartPatience.Duration {
			return nil, err
		}
		if err.Error() != lastLogged {
			lastLogged = err.Error()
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
	timeout := p.Config.ShutdownTimeout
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
	if err := p.prepareCluster(ctx); err != nil {
		return nil, err
	}
	leases, err := p.leaseNamespace(ctx)
	if err != nil {
		return nil, err
	}
	p.LeaseNamespace = leases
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
	if !p.Config.SkipCRDs {
		if err := engine.InstallCRDs(ctx); err != nil {
			return nil, fmt.Errorf("%w; %s", err, p.Remedy)
		}
	}
	if leases != claim.DefaultNamespace {
		engine.Log.Warn("this process may not keep Leases in kube-system, so only an incumbent's Lease keeps it apart from the processes that do", "namespace", leases)
	}
	engine.Log.Info("starting", "version", version.String(), "slice", p.Name, "controllers", len(p.Controllers), "server", p.REST.Host)
	return engine, nil
}

// leaseNamespace returns where the process keeps its own Leases. Processes exclude each other only within one
// namespace, so that is kube-system for every process that has the rights.
func (p Process) leaseNamespace(ctx context.Context) (string, error) {
	fallback := cmp.Or(p.Config.FallbackLeaseNamespace, claim.DefaultNamespace)
	if fallback == claim.DefaultNamespace {
		return fallback, nil
	}
	conn, err := wire.Dial(p.REST)
	if err != nil {
		return "", err
	}
	missing, err := rbac.Missing(ctx, conn, claim.Rights(claim.DefaultNamespace, nil))
	if err != nil {
		return "", err
	}
	if len(missing) > 0 {
		return fallback, nil
	}
	return claim.DefaultNamespace, nil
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
