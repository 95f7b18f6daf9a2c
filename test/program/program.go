// Package program runs flyball, and the programs that it replaces, as processes on a sandbox.
package program

import (
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

// Program is something that can be started on a sandbox.
type Program struct {
	// Name is fit for a file name.
	Name string
	// Command returns the executable and its arguments.
	Command func(t testing.TB, bed *testbed.Bed) []string
}

var (
	// Stock is the real kube-controller-manager, with kubeadm's command line.
	Stock = kubeadm("kube-controller-manager", testbed.Root("bin", "tools", "kube-controller-manager"))
	// KubeControllerManager is Stock with its rate limit out of the way.
	KubeControllerManager = Stock.With("--kube-api-qps=1000", "--kube-api-burst=1000")
	// Flyball is the drop-in front end, with kubeadm's command line.
	Flyball = kubeadm("flyball", testbed.Root("bin", "flyball"), "kube-controller-manager")
	// Kro is the real kro, as the administrator.
	Kro = asKro("kro", testbed.Root("bin", "tools", "kro"))
	// FlyballAsKro is the drop-in front end, with the same command line.
	FlyballAsKro = asKro("flyball", testbed.Root("bin", "flyball"), "kro")
)

// LongLease is flags that keep a leader in office on an overloaded machine.
var LongLease = []string{"--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=80s"}

// With returns the program with further arguments.
func (p Program) With(args ...string) Program {
	return Program{Name: p.Name, Command: func(t testing.TB, bed *testbed.Bed) []string {
		return slices.Concat(p.Command(t, bed), args)
	}}
}

func kubeadm(name string, command ...string) Program {
	return Program{Name: name, Command: func(t testing.TB, bed *testbed.Bed) []string {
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
	return Program{Name: name, Command: func(_ testing.TB, bed *testbed.Bed) []string {
		return slices.Concat(command, []string{"--kubeconfig", bed.Kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-log-level=info"})
	}}
}

// FreePort returns one on loopback.
func FreePort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Prepare returns the program's command, not yet started.
func (p Program) Prepare(t testing.TB, bed *testbed.Bed) *exec.Cmd {
	argv := p.Command(t, bed)
	return testbed.Command(argv[0], argv[1:]...)
}
