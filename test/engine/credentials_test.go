package engine

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/test/testbed"
)

// certificate returns a client certificate of the cluster's authority, and its key.
func certificate(t *testing.T, bed *testbed.Bed, user string, expiry time.Time) (certPEM, keyPEM []byte) {
	t.Helper()
	ca, err := tls.LoadX509KeyPair(filepath.Join(bed.Dir, "pki", "ca.crt"), filepath.Join(bed.Dir, "pki", "ca.key"))
	testbed.Must(t, err)
	public, private, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: user}, NotBefore: time.Now().Add(-time.Hour), NotAfter: expiry,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, public, ca.PrivateKey)
	testbed.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testbed.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestRenewedCredentialsAreUsedOnceTheOldOnesAreRefused(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	user, renewedToken := "system:serviceaccount:"+ns+":default", bed.AsAccount(t, ns, "default").BearerToken
	file := func(t *testing.T, dir, name string, data []byte) string {
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	type credentials struct {
		cert, key []byte
		token     string
	}
	expired, renewed := credentials{token: "expired"}, credentials{token: renewedToken}
	expired.cert, expired.key = certificate(t, bed, user, time.Now().Add(-time.Minute))
	renewed.cert, renewed.key = certificate(t, bed, user, time.Now().Add(time.Hour))

	for name, store := range map[string]func(t *testing.T, dir string, c credentials) *clientcmdapi.AuthInfo{
		"embedded certificate": func(_ *testing.T, _ string, c credentials) *clientcmdapi.AuthInfo {
			return &clientcmdapi.AuthInfo{ClientCertificateData: c.cert, ClientKeyData: c.key}
		},
		"certificate files": func(t *testing.T, dir string, c credentials) *clientcmdapi.AuthInfo {
			return &clientcmdapi.AuthInfo{ClientCertificate: file(t, dir, "cert", c.cert), ClientKey: file(t, dir, "key", c.key)}
		},
		"embedded token": func(_ *testing.T, _ string, c credentials) *clientcmdapi.AuthInfo {
			return &clientcmdapi.AuthInfo{Token: c.token}
		},
		"token file": func(t *testing.T, dir string, c credentials) *clientcmdapi.AuthInfo {
			return &clientcmdapi.AuthInfo{TokenFile: file(t, dir, "token", []byte(c.token))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			path := filepath.Join(dir, "kubeconfig")
			write := func(server string, c credentials) {
				kubeconfig, err := clientcmd.LoadFromFile(bed.Kubeconfig)
				testbed.Must(t, err)
				current := kubeconfig.Contexts[kubeconfig.CurrentContext]
				kubeconfig.AuthInfos[current.AuthInfo], kubeconfig.Clusters[current.Cluster].Server = store(t, dir, c), server
				testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
			}
			write(bed.REST.Host, expired)
			config, err := wire.Renewing(func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", path) })
			testbed.Must(t, err)
			conn, err := wire.Dial(config)
			testbed.Must(t, err)
			whoAmI := func(client *http.Client) (string, error) {
				clients, err := kubernetes.NewForConfigAndClient(conn.Config(), client)
				testbed.Must(t, err)
				review, err := clients.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
				return review.Status.UserInfo.Username, err
			}
			refused := func() error {
				_, err := whoAmI(conn.HTTP())
				return testbed.Equal("refused", apierrors.IsUnauthorized(err), true)
			}
			testbed.Must(t, refused())

			if name == "embedded token" {
				// What is meant for another server is not sent to this one.
				write(bed.REST.Host+"/other", renewed)
				testbed.Consistently(t, 1500*time.Millisecond, refused)
			}

			write(bed.REST.Host, renewed)
			testbed.Within(t, 30*time.Second, func() error {
				got, err := whoAmI(conn.HTTP())
				return errors.Join(err, testbed.Equal("user", got, user))
			})

			// A controller's own account is derived from the process's config, and must not become the process.
			anonymous, err := rest.HTTPClientFor(rest.AnonymousClientConfig(config))
			testbed.Must(t, err)
			if got, _ := whoAmI(anonymous); got == user {
				t.Error("a config without credentials got the renewed ones")
			}
		})
	}
}
