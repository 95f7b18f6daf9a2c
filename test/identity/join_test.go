package identity

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/cluster-bootstrap/token/jws"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
	"github.com/flyball-io/flyball/test/testbed"
)

const tokenID = "joiner"

// joinSecret differs between worlds, since the API server remembers a token's groups for some seconds.
func (w world) joinSecret() string { return fmt.Sprintf("%016x", crc32.ChecksumIEEE([]byte(w.id))) }

func (w world) bind(t *testing.T, group, role string) {
	w.Apply(t, "", fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "%s:%s"}
subjects: [{kind: Group, name: %[1]q}]
roleRef: {kind: ClusterRole, name: %[2]q}`, group, role))
}

func (w world) bootstrapToken(t *testing.T, name, id, signing, expiration string) {
	w.Apply(t, metav1.NamespaceSystem, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: bootstrap-token-%s}
type: bootstrap.kubernetes.io/token
stringData: {token-id: %s, token-secret: %q, usage-bootstrap-signing: %q, expiration: %q, usage-bootstrap-authentication: "true", auth-extra-groups: "system:bootstrappers:%s"}`,
		name, id, w.joinSecret(), signing, expiration, w.id))
}

// prepareJoining does what `kubeadm init` does for nodes to join.
func (w world) prepareJoining(t *testing.T) {
	kubeconfig := ok(clientcmd.Write(clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{
		"cluster": {Server: w.REST.Host, CertificateAuthorityData: ok(os.ReadFile(w.pki("ca.crt")))(t)},
	}}))(t)
	w.Apply(t, metav1.NamespacePublic, fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-info}
data: {kubeconfig: %q, jws-kubeconfig-absent: stale, note: kept}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cluster-info}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-info}
subjects: [{kind: User, name: "system:anonymous"}]
roleRef: {kind: Role, name: cluster-info}`, kubeconfig))
	w.bind(t, "system:bootstrappers", "system:node-bootstrapper")
	w.bind(t, "system:nodes", "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient")
	w.bootstrapToken(t, tokenID, tokenID, "true", "")
}

// agedStore makes the certificate on disk look near the end of its life, so that the manager renews it at once.
type agedStore struct{ certificate.Store }

func (s agedStore) Current() (*tls.Certificate, error) {
	current, err := s.Store.Current()
	if err == nil {
		current.Leaf.NotBefore = time.Now().AddDate(-100, 0, 0)
	}
	return current, err
}

// kubelet runs client-go's certificate manager until it has a new certificate. It uses the bootstrap client only while it has none.
func (w world) kubelet(t *testing.T, node string, store certificate.Store, bootstrap kubernetes.Interface) *tls.Certificate {
	m := ok(certificate.NewManager(&certificate.Config{
		SignerName: kubeletSigner, Template: nodeSubject(node), GetUsages: certificate.DefaultKubeletClientGetUsages, CertificateStore: store,
		ClientsetFn: func(current *tls.Certificate) (kubernetes.Interface, error) {
			if current == nil {
				return bootstrap, nil
			}
			return w.holding(current)
		},
	}))(t)
	old := m.Current()
	m.Start()
	defer m.Stop()
	testbed.Eventually(t, func() error { return testbed.Equal("has a new certificate", m.Current() != old, true) })
	return m.Current()
}

func (w world) holding(pair *tls.Certificate) (kubernetes.Interface, error) {
	certData, certErr := cert.EncodeCertificates(pair.Leaf)
	keyData, keyErr := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	return w.as(func(c *rest.Config) { c.CertData, c.KeyData = certData, keyData }), nil
}

func whoIs(t *testing.T, client kubernetes.Interface) (string, error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, create)
	return review.Status.UserInfo.Username, err
}

func testJoining(t *testing.T, w world) {
	w.prepareJoining(t)
	soon := time.Now().Add(3 * time.Second).Format(time.RFC3339)
	w.bootstrapToken(t, "expire", "expire", "true", soon)
	w.bootstrapToken(t, "nosign", "nosign", "false", time.Now().Add(time.Hour).Format(time.RFC3339))
	w.bootstrapToken(t, "askews", "others", "true", "")
	w.bootstrapToken(t, "undate", "undate", "true", "tomorrow")
	p := w.run(t, config.IdentitySettings{SigningCA: csrsigner.Files{CertFile: w.pki("ca.crt"), KeyFile: w.pki("ca.key")}},
		"csrsigning", "csrapproving", "bootstrapsigner", "tokencleaner")

	// The node knows an address and a token. It trusts the CA in cluster-info because the token signed it.
	stranger := w.as(func(c *rest.Config) { c.Insecure, c.CAData, c.CAFile = true, nil, "" })
	var info map[string]string
	testbed.Eventually(t, func() error {
		cm, err := stranger.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(t.Context(), "cluster-info", get)
		info = cm.Data
		return cmp.Or(err, testbed.Equal("keys", strings.Join(slices.Sorted(maps.Keys(info)), " "), "jws-kubeconfig-joiner kubeconfig note"))
	})
	testbed.Must(t, testbed.Equal("the signature holds", jws.DetachedTokenIsValid(info["jws-kubeconfig-"+tokenID], info["kubeconfig"], tokenID, w.joinSecret()), true))
	cluster := ok(clientcmd.Load([]byte(info["kubeconfig"])))(t).Clusters["cluster"]
	bootstrap := ok(kubernetes.NewForConfig(&rest.Config{
		Host: cluster.Server, BearerToken: tokenID + "." + w.joinSecret(), TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData},
	}))(t)

	// A token is not enough until its group is authorised, and then the waiting request goes through.
	early := ask(t, bootstrap, kubeletSigner, nodeSubject("early"))
	testbed.Eventually(t, func() error {
		return testbed.Equal("reviewed", p.Count("create", "subjectaccessreviews", "") > 0, true)
	})
	testbed.Consistently(t, 500*time.Millisecond, func() error { return testbed.Equal("state", w.state(t, early), "") })
	w.bind(t, "system:bootstrappers:"+w.id, "system:certificates.k8s.io:certificatesigningrequests:nodeclient")
	w.await(t, early, "Approved/AutoApproved issued")

	node, dir := "node-"+w.id, t.TempDir()
	store := ok(certificate.NewFileStore("kubelet", dir, dir, "", ""))(t)
	first := w.kubelet(t, node, store, bootstrap)
	asNode := ok(w.holding(first))(t)
	testbed.Must(t, testbed.Equal("user", ok(whoIs(t, asNode))(t), "system:node:"+node))

	server := nodeSubject(node)
	server.DNSNames = []string{node}
	masters := ask(t, bootstrap, kubeletSigner, nodeSubject(node, "system:masters"))
	unapproved := []*csr{
		masters, ask(t, asNode, kubeletSigner, nodeSubject("another")), ask(t, asNode, servingSigner, server),
		ask(t, bootstrap, userSigner, nodeSubject(node)), ask(t, bootstrap, kubeletSigner, nodeSubject(node), certv1.UsageCertSign),
		ask(t, bootstrap, kubeletSigner, &x509.CertificateRequest{Subject: server.Subject, DNSNames: server.DNSNames}),
	}

	// Renewal needs no token.
	tokens := w.Client.CoreV1().Secrets(metav1.NamespaceSystem)
	testbed.Must(t, tokens.Delete(t.Context(), "bootstrap-token-"+tokenID, remove))
	second := w.kubelet(t, node, agedStore{store}, nil)
	testbed.Must(t, testbed.Equal("same serial number", second.Leaf.SerialNumber.Cmp(first.Leaf.SerialNumber) == 0, false))
	testbed.Must(t, testbed.Equal("user", ok(whoIs(t, ok(w.holding(second))(t)))(t), "system:node:"+node))

	testbed.Eventually(t, func() error {
		cm := ok(w.Client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(t.Context(), "cluster-info", get))(t)
		return cmp.Or(testbed.Equal("keys", len(cm.Data), 2), gone(tokens.Get(t.Context(), "bootstrap-token-expire", get)))
	})
	p.AwaitProblem(t, "bootstrap-token-undate: its expiration")
	testbed.Consistently(t, 500*time.Millisecond, func() (err error) {
		for _, request := range unapproved {
			err = cmp.Or(err, testbed.Equal(request.Spec.SignerName+" for "+request.Spec.Username, w.state(t, request), ""))
		}
		return err
	})
	for _, kept := range []string{"nosign", "askews", "undate"} {
		ok(tokens.Get(t.Context(), "bootstrap-token-"+kept, get))(t)
	}
	// Not even an administrator's approval gets it issued.
	w.await(t, w.judge(t, masters, certv1.CertificateApproved, 0), "Approved/Test Failed/SignerValidationFailure")
	testbed.Must(t, testbed.Equal("the log holds a token", strings.Contains(p.Log(), w.joinSecret()), false))
	testbed.Must(t, w.Client.CertificatesV1().CertificateSigningRequests().DeleteCollection(t.Context(), remove, list))
}
