package engine

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAControllersAccountTrustsANewlyEmbeddedAuthority(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	kubeconfig, err := clientcmd.LoadFromFile(bed.Kubeconfig)
	testbed.Must(t, err)
	cluster := kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster]
	present := *cluster
	cluster.CertificateAuthority = ""
	cluster.CertificateAuthorityData, _, err = cert.GenerateSelfSignedCertKey("former-authority", nil, nil)
	testbed.Must(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))

	process, err := wire.Renewing(func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", path) })
	testbed.Must(t, err)
	accounts, err := kit.AccountEach(process, ns)
	testbed.Must(t, err)
	config := accounts("controller")
	wire.TrustLike(config, process)
	clients, err := kubernetes.NewForConfig(config)
	testbed.Must(t, err)
	whoAmI := func() (string, error) {
		review, err := clients.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return review.Status.UserInfo.Username, err
	}
	if user, err := whoAmI(); err == nil {
		t.Fatalf("a server under another authority was trusted, as %s", user)
	}

	*cluster = present
	testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
	testbed.Within(t, 30*time.Second, func() error {
		user, err := whoAmI()
		return errors.Join(err, testbed.Equal("user", user, "system:serviceaccount:"+ns+":controller"))
	})
}
