package cli_test

import (
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestAccountEach(t *testing.T) {
	// The API server remembers a good token for 10 s, which this waits out beside the other tests.
	t.Parallel()
	bed := testbed.Shared(t)
	stock, err := clientcmd.BuildConfigFromFlags("", filepath.Join(bed.Dir, frontEndName+".kubeconfig"))
	testbed.Must(t, err)
	builder, err := kit.AccountEach(stock, metav1.NamespaceSystem)
	testbed.Must(t, err)
	client, err := kubernetes.NewForConfig(builder("newcomer"))
	testbed.Must(t, err)
	whoami := func() (*authenticationv1.SelfSubjectReview, error) {
		return client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	}
	first, err := whoami()
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("user", first.Status.UserInfo.Username, "system:serviceaccount:kube-system:newcomer"))

	testbed.Must(t, bed.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Delete(t.Context(), "newcomer", metav1.DeleteOptions{}))
	testbed.Eventually(t, func() error {
		now, err := whoami()
		if err != nil {
			return err
		}
		return testbed.Equal("the account is a new one", now.Status.UserInfo.UID != first.Status.UserInfo.UID, true)
	})
}
