package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestClaimsLeaveKubeSystemOnlyWithoutTheRightToIt(t *testing.T) {
	for name, allowed := range map[string]bool{"allowed": true, "refused": false} {
		t.Run(name, func(t *testing.T) {
			bed := testbed.Shared(t)
			ns := bed.Namespace(t)
			granted := slice(t, config.SliceConfig{Name: "leases-" + name, Controllers: []string{"ttl"}})
			granted.LeaseNamespace = ns
			needs := granted.Needs()
			want := ns
			if allowed {
				granted.LeaseNamespace = ""
				needs.Fixed = append(needs.Fixed, granted.Needs().Fixed...)
				want = "kube-system"
			}
			bed.Grant(t, needs)
			kubeconfig := testbed.Kubeconfig(t, bed.AsAccount(t, rbac.Namespace, rbac.Account(granted.Name)))
			process := background(t, linkTo(t, "kube-controller-manager"), "--kubeconfig", kubeconfig, "--secure-port=0", "--controllers=ttl", "--leader-elect-resource-namespace="+ns)
			process.AwaitLog(t, "took a claim")
			contains(t, process.Log(t), want+"/flyball-process-")
			testbed.Must(t, testbed.Equal("warned", strings.Contains(process.Log(t), "may not keep Leases in kube-system"), !allowed))
		})
	}
}

func TestAnElectionLeaseElsewhereNeedsRightsOnlyThere(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Kubectl(t, "create", "role", "leases", "--namespace", ns, "--resource=leases", "--verb=get,create,update")
	bed.Kubectl(t, "create", "rolebinding", "leases", "--namespace", ns, "--role=leases", "--user=system:kube-controller-manager")
	process := background(t, linkTo(t, "kube-controller-manager"), "--kubeconfig", filepath.Join(bed.Dir, "kube-controller-manager.kubeconfig"), "--secure-port=0",
		"--use-service-account-credentials", "--controllers=ttl", "--leader-elect-resource-namespace="+ns, "--leader-elect-resource-name=own")
	process.AwaitLog(t, "took a claim")
	contains(t, process.Log(t), "kube-system/flyball-process-")
}
