// Package plane starts one control plane: etcd, kube-apiserver, kube-scheduler and simulated nodes.
package plane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/sandbox/internal/balancer"
	"github.com/flyball-io/flyball/sandbox/internal/child"
	"github.com/flyball-io/flyball/sandbox/internal/metrics"
	"github.com/flyball-io/flyball/sandbox/internal/nodes"
	"github.com/flyball-io/flyball/sandbox/internal/pki"
)

// Options describe a control plane.
type Options struct {
	// Dir is the sandbox's directory. The plane keeps its files in Dir/Name and writes Dir/Name.kubeconfig.
	Dir, Name string
	// Member is a member's number, and 0 for the hub.
	Member int
	// Planes is how many the sandbox has.
	Planes int
	Nodes  nodes.Options
	// EtcdMembers is 3 for an etcd that can lose a member. Otherwise it has one.
	EtcdMembers int
	// Audit logs the metadata of every request to Dir/Name/audit.log.
	Audit bool
	// APIServer is a kube-apiserver binary to run in place of the built-in one.
	APIServer     string
	APIServerArgs []string
}

// Plane is a running control plane.
type Plane struct {
	Options
	Admin  *rest.Config
	Client kubernetes.Interface

	self    string
	address string
	ca      *pki.Authority
	metrics *metrics.Server
	stops   []func()
}

// Start returns once pods can be scheduled and run.
func Start(ctx context.Context, opts Options) (*Plane, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &Plane{Options: opts, self: self}
	if err := errors.Join(os.MkdirAll(p.Path(), 0o700), os.RemoveAll(p.HoldFile())); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{p.writeCredentials, p.startMetrics, p.startAPIServer, p.startScheduling, p.startStorage, p.startBalancer, p.registerMetrics} {
		if err := step(ctx); err != nil {
			p.Stop()
			return nil, fmt.Errorf("start %s: %w", opts.Name, err)
		}
	}
	return p, nil
}

// Stop ends everything that the plane started, last first.
func (p *Plane) Stop() {
	for _, stop := range slices.Backward(p.stops) {
		stop()
	}
	p.stops = nil
}

// Path names a file in the plane's directory.
func (p *Plane) Path(elem ...string) string {
	return filepath.Join(append([]string{p.Dir, p.Name}, elem...)...)
}

// Kubeconfig is the path of the administrator's kubeconfig.
func (p *Plane) Kubeconfig() string { return p.Path() + ".kubeconfig" }

// HoldFile is the path of a file that keeps a member's API server stopped for as long as it exists.
func (p *Plane) HoldFile() string { return p.Path("stopped") }

// Spawn starts a process that ends with the plane.
func (p *Plane) Spawn(name string, grace time.Duration, argv ...string) *child.Process {
	spec := child.Spec{Dir: p.Path(), Name: name, Argv: argv, Grace: grace}
	if argv[0] == p.self || argv[0] == p.APIServer {
		// The control plane shares a few cores with whatever is tried on it, so it trades memory for CPU,
		// until the API servers together hold 12 GiB.
		spec.Env = []string{"GOGC=400", fmt.Sprintf("GOMEMLIMIT=%dMiB", 12<<10/max(2, p.Planes))}
	}
	if p.Member > 0 && name == "kube-apiserver" {
		spec.Hold = p.HoldFile()
	}
	process := child.Start(spec)
	p.stops = append(p.stops, process.Stop)
	return process
}

func (p *Plane) startAPIServer(ctx context.Context) error {
	etcdURLs, err := p.startEtcd(ctx)
	if err != nil {
		return err
	}
	argv, err := p.apiServerCommand(etcdURLs)
	if err != nil {
		return err
	}
	// The API server keeps nothing, and a graceful stop would wait for its clients' watches.
	return p.Spawn("kube-apiserver", 0, argv...).Await(ctx, func(ctx context.Context) error {
		return p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (p *Plane) apiServerCommand(etcdURLs []string) ([]string, error) {
	argv := []string{p.self, "kube-apiserver"}
	if p.APIServer != "" {
		argv = []string{p.APIServer}
	}
	_, port, _ := net.SplitHostPort(p.address)
	argv = append(argv,
		"--etcd-servers="+strings.Join(etcdURLs, ","),
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port="+port,
		// Endpoints may not hold a loopback address.
		"--endpoint-reconciler-type=none",
		"--authorization-mode=Node,RBAC",
		"--enable-bootstrap-token-auth",
		"--allow-privileged",
		"--service-cluster-ip-range=10.96.0.0/16,fd00:10:96::/108",
		"--client-ca-file="+p.Path("pki", "ca.crt"),
		"--tls-cert-file="+p.Path("pki", "apiserver.crt"),
		"--tls-private-key-file="+p.Path("pki", "apiserver.key"),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file="+p.Path("pki", "sa.key"),
		"--service-account-signing-key-file="+p.Path("pki", "sa.key"),
		"--requestheader-client-ca-file="+p.Path("pki", "front-proxy-ca.crt"),
		"--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file="+p.Path("pki", "front-proxy-client.crt"),
		"--proxy-client-key-file="+p.Path("pki", "front-proxy-client.key"),
	)
	if p.Audit {
		const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]\n"
		if err := os.WriteFile(p.Path("audit-policy.yaml"), []byte(policy), 0o600); err != nil {
			return nil, err
		}
		argv = append(argv, "--audit-policy-file="+p.Path("audit-policy.yaml"), "--audit-log-path="+p.Path("audit.log"), "--audit-log-maxsize=4096")
	}
	return append(argv, p.APIServerArgs...), nil
}

func (p *Plane) startScheduling(ctx context.Context) error {
	if p.Nodes.Count == 0 {
		return nil
	}
	server, err := p.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	p.Spawn("kube-scheduler", 0, p.self, "kube-scheduler",
		// Otherwise it would wait for ever for kinds that an older API server lacks.
		"--emulated-version="+server.Major+"."+server.Minor,
		"--kubeconfig="+p.Path("kube-scheduler.kubeconfig"),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=5000", "--kube-api-burst=5000")
	stop, err := nodes.Start(ctx, p.Client, p.Nodes)
	if err != nil {
		return err
	}
	p.stops = append(p.stops, stop)
	return nil
}

func (p *Plane) startMetrics(context.Context) error {
	address, err := child.Address(p.Path(), "metrics")
	if err != nil {
		return err
	}
	proxyCA, err := pki.Open(p.Path("pki", "front-proxy-ca"))
	if err != nil {
		return err
	}
	// A child that was forked while the address was being tried holds it until it has started.
	inUse := func(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }
	err = retry.OnError(wait.Backoff{Steps: 50, Duration: 100 * time.Millisecond}, inUse, func() (err error) {
		p.metrics, err = metrics.Listen(address, p.Client, p.ca, proxyCA)
		return err
	})
	if err != nil {
		return err
	}
	p.stops = append(p.stops, p.metrics.Stop)
	return nil
}

func (p *Plane) registerMetrics(ctx context.Context) error { return p.metrics.Register(ctx) }

// startBalancer leaves a member without nodes alone, so that a test can write all its status.
func (p *Plane) startBalancer(ctx context.Context) error {
	if p.Member > 0 && p.Nodes.Count > 0 {
		p.stops = append(p.stops, balancer.Start(ctx, p.Client, p.Member))
	}
	return nil
}
