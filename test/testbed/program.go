package testbed

import (
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Program is something that can be started on a sandbox.
type Program struct {
	// Name stands for the program in reports.
	Name string
	// Command returns the executable and its arguments.
	Command func(t testing.TB, bed *Bed) []string
}

var (
	// Stock is the real kube-controller-manager, with kubeadm's command line.
	Stock = kubeadm("kube-controller-manager", Root("bin", "tools", "kube-controller-manager"))
	// KubeControllerManager is Stock with its rate limit out of the way.
	KubeControllerManager = Stock.With("--kube-api-qps=1000", "--kube-api-burst=1000")
	// Flyball is the drop-in front end, with kubeadm's command line.
	Flyball = kubeadm("flyball", Root("bin", "flyball"), "kube-controller-manager")
	// Kro is the real kro, as the administrator.
	Kro = asKro("kro", Root("bin", "tools", "kro"))
	// FlyballAsKro is the drop-in front end, with the same command line.
	FlyballAsKro = asKro("flyball", Root("bin", "flyball"), "kro")
)

// LongLease is flags that keep a leader in office on an overloaded machine.
var LongLease = []string{"--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=80s"}

// With returns the program with further arguments.
func (p Program) With(args ...string) Program {
	return Program{Name: p.Name, Command: func(t testing.TB, bed *Bed) []string {
		return slices.Concat(p.Command(t, bed), args)
	}}
}

func kubeadm(name string, command ...string) Program {
	return Program{Name: name, Command: func(t testing.TB, bed *Bed) []string {
		kubeconfig := filepath.Join(bed.Dir, "kube-controller-manager.kubeconfig")
		pki := func(file string) string { return filepath.Join(bed.Dir, "pki", file) }
		return slices.Concat(command, []string{
			"--authentication-kubeconfig=" + kubeconfig,
			"--authorization-kubeconfig=" + kubeconfig,
			"--bind-address=127.0.0.1",
			"--client-ca-file=" + pki("ca.crt"),
			"--cluster-name=kubernetes",
			"--cluster-signing-cert-file=" + pki("ca.crt"),
			"--cluster-signing-key-file=" + pki("ca.key"),
			"--controllers=*,bootstrapsigner,tokencleaner",
			"--kubeconfig=" + kubeconfig,
			"--leader-elect=true",
			"--requestheader-client-ca-file=" + pki("front-proxy-ca.crt"),
			"--root-ca-file=" + pki("ca.crt"),
			"--service-account-private-key-file=" + pki("sa.key"),
			"--use-service-account-credentials=true",
			"--secure-port=" + FreePort(t),
		})
	}}
}

func asKro(name string, command ...string) Program {
	return Program{Name: name, Command: func(_ testing.TB, bed *Bed) []string {
		return slices.Concat(command, []string{"--kubeconfig", bed.Kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-log-level=info"})
	}}
}

// Prepare returns the program's command, not yet started.
func (p Program) Prepare(t testing.TB, bed *Bed) *exec.Cmd {
	argv := p.Command(t, bed)
	return Command(argv[0], argv[1:]...)
}

// Start runs the program until the test ends.
func (p Program) Start(t testing.TB, bed *Bed) *Running {
	t.Helper()
	return Background(t, p.Prepare(t, bed))
}

// FreePort returns a loopback port on which nothing listens.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// FreeAddress is FreePort with the host.
func FreeAddress(t testing.TB) string { return "127.0.0.1:" + FreePort(t) }

// Kubeconfig writes a kubeconfig for credentials that are a token, and returns its path.
func Kubeconfig(t testing.TB, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}, path))
	return path
}
