package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func approvedRequest(t *testing.T, bed *testbed.Bed, name string) {
	_, key, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, key)
	testbed.Must(t, err)
	request := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	bed.Apply(t, "", fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s},
  spec: {request: %s, signerName: kubernetes.io/kube-apiserver-client, usages: [client auth]}}`, name, request))
	bed.Kubectl(t, "certificate", "approve", name)
}

func TestWhatATakeOverLeavesUnrunIsNamed(t *testing.T) {
	const lease, signer, ipam = "kube-system/kube-controller-manager", "certificatesigningrequest-signing-controller", "node-ipam-controller"
	bed := testbed.Shared(t)
	cfg := config.Config{
		Slices:   []config.SliceConfig{{Name: "keyless", Controllers: []string{"nodeipam"}}},
		Unwanted: []string{"core", "-csrsigning"},
	}
	s, err := manager.Slice(&cfg, "keyless")
	testbed.Must(t, err)
	process := testbed.NewProcess(t)
	routes := manager.Routes(bed.Start(t, process, loop.Options{Slice: s}), false)
	process.Await(t, health.Active)

	report := awaitStatus(t, ipam, status.Active, 1, 0)
	in := report.Incumbents[slices.IndexFunc(report.Incumbents, func(in status.Incumbent) bool { return in.Lease == lease })]
	if len(in.Missing) != 2 || in.Missing[0].Controller != signer || in.Missing[1].Controller != ipam || !in.Open || in.State != status.Ours {
		t.Errorf("the Lease is reported as %+v", in)
	}
	contains(t, admin(t, "status").out, "MISSING FOR "+lease, "may take that Lease at any time",
		signer+" no process has it run it with identity.signingCA in the config file, or name it in --unwanted", ipam+" no ranges are configured")

	page := func(path string) string {
		answer := httptest.NewRecorder()
		routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		testbed.Must(t, testbed.Equal("the status of "+path, answer.Code, http.StatusOK))
		return answer.Body.String()
	}
	contains(t, page("/readyz?verbose"), "[!]"+signer+" missing for Lease "+lease, "identity.signingCA")
	contains(t, page("/metrics"), `flyball_incumbent_controllers_missing{lease="`+lease+`"} 2`, `flyball_ranges_unheld{controller="`+ipam+`"} 0`)

	approvedRequest(t, bed, "unsigned")
	contains(t, admin(t, "why", "csr/unsigned").exits(t, 2).out, signer+": is not there to issue its certificate", "identity.signingCA")

	process.Stop()
	if out := admin(t, "status").out; strings.Contains(out, "MISSING") {
		t.Errorf("with no process left, flyball answers for nothing:\n%s", out)
	}
}

func TestUnwantedReachesTheDeployedConfig(t *testing.T) {
	contains(t, admin(t, "manifests", "--controllers=job", "--unwanted=nodeipam,csrsigning").exits(t, 0).out, "unwanted: - nodeipam - csrsigning")
}

func TestASignerWithOneCALeavesTheOthersMissing(t *testing.T) {
	const lease, signer = "kube-system/kube-controller-manager", "certificatesigningrequest-signing-controller"
	bed := testbed.Shared(t)
	ca := csrsigner.Files{CertFile: filepath.Join(bed.Dir, "pki", "ca.crt"), KeyFile: filepath.Join(bed.Dir, "pki", "ca.key")}
	for name, tt := range map[string]struct {
		unwanted []string
		missing  bool
	}{
		"by mistake": {[]string{"core"}, true},
		"by choice":  {[]string{"core", "csrsigning"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config.Config{Slices: []config.SliceConfig{{Name: "serving", Controllers: []string{signer}}}, Unwanted: tt.unwanted}
			cfg.Identity.KubeletServingCA = ca
			s, err := manager.Slice(&cfg, "serving")
			testbed.Must(t, err)
			process := testbed.NewProcess(t)
			engine := bed.Start(t, process, loop.Options{Slice: s})
			process.Await(t, health.Active)
			missing := fmt.Sprint(engine.Missing()[lease])
			testbed.Must(t, testbed.Equal("named in "+missing, strings.Contains(missing, "kube-apiserver-client-kubelet has no CA"), tt.missing))
		})
	}
}
