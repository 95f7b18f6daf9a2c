//go:build extended

package packages

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/test/testbed"
)

func helm(bed *testbed.Bed, args ...string) *exec.Cmd {
	return testbed.Command(os.Getenv("HELM"), append(args, "--kubeconfig", bed.Kubeconfig, "--namespace=flyball-system")...)
}

// configPath finds the config in a Deployment.
const configPath = `{.spec.template.metadata.annotations.flyball\.io/config}`

func get(t *testing.T, bed *testbed.Bed, object, path string) string {
	return bed.Kubectl(t, "get", "-n", "flyball-system", object, "-o", "jsonpath="+path)
}

// runAsItsPodsWould starts a slice with the config, under its account.
func runAsItsPodsWould(t *testing.T, bed *testbed.Bed, config, slice string) {
	kubeconfig, err := clientcmd.LoadFromFile(bed.Kubeconfig)
	testbed.Must(t, err)
	token := bed.Kubectl(t, "create", "token", "-n", "flyball-system", "flyball-"+slice)
	kubeconfig.AuthInfos["hub"] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)}
	path := save(t, "")
	testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
	testbed.Program{Name: slice, Command: func(testing.TB, *testbed.Bed) []string {
		return []string{flyball, "run", "--serve=", "--config", config, "--slice", slice, "--kubeconfig", path}
	}}.Start(t, bed)
}

// TestChart installs every slice with the example's keys and ranges. No other controller runs until the uninstall.
func TestChart(t *testing.T) {
	bed := testbed.Private(t, "--nodes=2")
	values := []string{
		"--values", testbed.Root("examples", "chart", "core-with-a-secret.yaml"),
		"--values", save(t, "{slices: {gc: {exclude: [secrets]}, core: {shards: 3}}, settings: {leaseDuration: 15s}}"),
	}
	output(t, helm(bed, append([]string{"lint", "--strict", chart}, values...)...))
	notes := output(t, helm(bed, append([]string{"install", "flyball", chart, "--create-namespace"}, values...)...))
	testbed.Must(t, testbed.Equal("the notes name something as lacking", strings.Contains(notes, "has not been given"), false))
	// The sandbox's keys stand in for the mounted Secret.
	config := save(t, strings.ReplaceAll(get(t, bed, "deployment/flyball-core", configPath), "/pki/", bed.Dir+"/pki/"))
	names := []string{"roles", "gc", "core", "composition", "federation"}
	for _, name := range names {
		runAsItsPodsWould(t, bed, config, name)
	}
	for _, name := range names {
		bed.Kubectl(t, "rollout", "status", "--timeout=90s", "-n", "flyball-system", "deployment/flyball-"+name)
		testbed.Eventually(t, func() error {
			audit := testbed.Command(flyball, "rbac", "--audit", "--config", config, "--slice", name, "--kubeconfig", bed.Kubeconfig)
			if out, err := audit.CombinedOutput(); err != nil {
				return fmt.Errorf("slice %s: %s", name, out)
			}
			return nil
		})
	}

	t.Run("none of kube-controller-manager's controllers is missing", func(t *testing.T) {
		testbed.Eventually(t, func() error {
			list, err := bed.Client.CoordinationV1().Leases("kube-system").List(t.Context(), metav1.ListOptions{})
			testbed.Must(t, err)
			var leases []*coordinationv1.Lease
			for _, lease := range list.Items {
				leases = append(leases, &lease)
			}
			if missing, guarded := claim.FindMissing(leases)["kube-system/kube-controller-manager"]; !guarded || len(missing) > 0 {
				return fmt.Errorf("guarded: %t, missing: %v", guarded, missing)
			}
			return nil
		})
	})

	t.Run("core uses its keys and ranges", func(t *testing.T) {
		bed.Apply(t, "flyball-system", `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}}`)
		bed.Apply(t, "", fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: user},
  spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: %s}}`, certificateRequest(t)))
		bed.Kubectl(t, "certificate", "approve", "user")
		for object, path := range map[string]string{"secret/token": "{.data.token}", "csr/user": "{.status.certificate}", "node/node-1": "{.spec.podCIDR}"} {
			testbed.Eventually(t, func() error { return testbed.Equal(object+" has "+path, get(t, bed, object, path) != "", true) })
		}
	})

	t.Run("an upgrade leaves the discovered kinds in the roles", func(t *testing.T) {
		rules := func() string {
			return get(t, bed, "clusterrole/flyball:gc:discovered", "{.metadata.resourceVersion} {.rules}")
		}
		before := rules()
		output(t, helm(bed, append([]string{"upgrade", "flyball", chart}, values...)...))
		testbed.Must(t, testbed.Equal("the role", rules(), before))
	})

	t.Run("a standby controller manager removes what an uninstall leaves", func(t *testing.T) {
		output(t, helm(bed, "uninstall", "flyball"))
		testbed.Flyball.Start(t, bed).AwaitWork(t, bed)
		testbed.Eventually(t, func() error { return testbed.Equal("pods", len(bed.Pods(t, "flyball-system")), 0) })
		bed.Kubectl(t, "delete", "namespace", "flyball-system", "--timeout=60s")
	})
}

func certificateRequest(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "user"}, nil, nil)
	testbed.Must(t, err)
	return base64.StdEncoding.EncodeToString(request)
}

func TestUpgradeFromAnEarlierChart(t *testing.T) {
	earlier := t.TempDir()
	testbed.Must(t, os.CopyFS(earlier, os.DirFS("testdata/chart-0.1.0")))
	testbed.Must(t, os.CopyFS(earlier+"/roles", os.DirFS(chart+"/roles")))
	bed := testbed.Private(t, "--nodes=0")
	output(t, helm(bed, "install", "flyball", earlier, "--create-namespace", "--values", save(t, `
imagePullSecrets: [{name: registry}]
slices: {core: {enabled: true, tolerations: [{key: own, operator: Exists}], resources: {limits: {cpu: 1}}}}
`)))
	const mounted = `{.data.flyball\.yaml}`
	earlierConfig := get(t, bed, "configmap/flyball-core", mounted)
	// With --reuse-values, none of this chart's own defaults is read.
	notes := output(t, helm(bed, "upgrade", "flyball", chart, "--reuse-values"))
	const pod = "{.spec.template.spec"
	testbed.Must(t, testbed.Equal("the pods",
		get(t, bed, "deployment/flyball-core", pod+".priorityClassName} "+pod+".imagePullSecrets[*].name} "+pod+".tolerations[-1].key} "+pod+"..whenUnsatisfiable}"),
		"system-cluster-critical registry own DoNotSchedule"))
	for _, lack := range []string{"slices.gc.enabled", "signingCA", "serviceAccountKeyFile", "rootCAFile", "allocateCIDRs"} {
		testbed.Must(t, testbed.Equal("the notes name "+lack, strings.Contains(notes, lack), true))
	}

	output(t, helm(bed, "upgrade", "flyball", chart, "--reset-values", "--values", testbed.Root("examples", "chart", "core-on-the-control-plane.yaml")))
	testbed.Must(t, testbed.Equal("the keys' folder", get(t, bed, "deployment/flyball-core", pod+"..hostPath.path}"), "/etc/kubernetes/pki"))
	testbed.Must(t, testbed.Equal("what the earlier pods mount", get(t, bed, "configmap/flyball-core", mounted), earlierConfig))

	output(t, helm(bed, "uninstall", "flyball"))
	testbed.Must(t, testbed.Equal("ConfigMaps left", get(t, bed, "configmaps", "{.items[*].metadata.name}"), ""))
}
