//go:build extended

package faults

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

var config = testbed.Root("test", "faults", "flyball.yaml")

// program is one way to start flyball.
type program struct {
	// account names the credentials: a slice's, or stockAccount.
	account string
	args    []string
	// serveOn returns the flags that put /readyz?verbose on the address, and its URL's scheme.
	serveOn func(address string) (scheme string, flags []string)
	// dir is where it runs, if not in the hub's directory. It finds its keys in pki/ there.
	dir string
}

// stockAccount is kube-controller-manager's identity, under stock RBAC.
const stockAccount = "kube-controller-manager"

func slice(name string, flags ...string) program {
	return program{
		account: name,
		args:    append([]string{"run", "--config", config, "--slice", name}, flags...),
		serveOn: func(address string) (string, []string) { return "http", []string{"--serve", address} },
	}
}

// coreControllers are those of the slice main, by kube-controller-manager's names.
var coreControllers = []string{
	"attachdetach", "csrsigning", "daemonset", "deployment", "endpoint", "endpointslice", "garbagecollector", "job", "nodeipam",
	"persistentvolume-binder", "pv-protection", "pvc-protection", "replicaset", "statefulset",
}

func coreFrontEnd(flags ...string) program {
	return program{
		account: stockAccount,
		args: append([]string{
			"kube-controller-manager", "--use-service-account-credentials", "--controllers=" + strings.Join(coreControllers, ","),
			"--allocate-node-cidrs", "--cluster-cidr=10.64.0.0/16",
			"--cluster-signing-cert-file=pki/ca.crt", "--cluster-signing-key-file=pki/ca.key",
			"--tls-cert-file=pki/apiserver.crt", "--tls-private-key-file=pki/apiserver.key",
			// Whoever may read the metrics gets the details of /readyz.
			"--authorization-always-allow-paths=/readyz,/metrics",
		}, flags...),
		serveOn: func(address string) (string, []string) {
			host, port, _ := net.SplitHostPort(address)
			return "https", []string{"--bind-address=" + host, "--secure-port=" + port}
		},
	}
}

func kroFrontEnd(leaseNamespace string) program {
	return program{
		account: "composition",
		args:    []string{"kro", "--leader-elect", "--leader-election-namespace=" + leaseNamespace, "--health-probe-bind-address=0"},
		serveOn: func(address string) (string, []string) { return "http", []string{"--metrics-bind-address=" + address} },
	}
}

func federationFrontEnd() program {
	return program{
		account: "federation",
		args:    []string{"federation-controller-manager", "--hub=shared"},
		serveOn: func(address string) (string, []string) {
			host, port, _ := net.SplitHostPort(address)
			return "http", []string{"--address=" + host, "--port=" + port}
		},
	}
}

// replica is the processes of one machine, which start, stop and freeze together.
type replica []*process

// launch starts the programs as one more replica.
func (rd *round) launch(programs ...program) replica {
	var r replica
	for _, p := range programs {
		r = append(r, rd.start(rd.t, rd.build, p))
	}
	rd.replicas = append(rd.replicas, r)
	return r
}

// launchAll starts a replica with every controller that the scenarios need.
func (rd *round) launchAll() replica {
	if rd.frontEnds {
		return rd.launch(coreFrontEnd(), kroFrontEnd("kube-system"), federationFrontEnd())
	}
	return rd.launch(slice("main"))
}

func (r replica) signal(t testing.TB, s syscall.Signal) {
	for _, p := range r {
		p.signal(t, s)
	}
}

func (r replica) end(s syscall.Signal) {
	for _, p := range r {
		_ = p.End(s) // The exit status follows from the signal.
	}
}

func (r replica) awaitReady(t testing.TB) {
	for _, p := range r {
		p.awaitReady(t)
	}
}

func (r replica) awaitInCharge(t testing.TB) {
	for _, p := range r {
		p.awaitInCharge(t)
	}
}

func (r replica) cutWatches() {
	for _, p := range r {
		p.cutWatches()
	}
}

func (r replica) cutOffLeases(cut bool) {
	for _, p := range r {
		p.leasesCut.Store(cut)
	}
}
