package cleanup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

const rootCA = "kube-root-ca.crt"

func identityControllers(t *testing.T, caFile string) []loop.Controller {
	t.Helper()
	var cfg config.Config
	cfg.Identity.RootCAFile = caFile
	controllers, err := manager.Select(manager.Catalog(&cfg), []string{"serviceaccount", "root-ca-cert-publisher"})
	testbed.Must(t, err)
	return controllers
}

func newBarePlace(t *testing.T, bed *testbed.Bed) place {
	t.Helper()
	ns, err := bed.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bare-"}}, metav1.CreateOptions{})
	testbed.Must(t, err)
	return place{t, bed, ns.Name}
}

func clusterCA(t *testing.T, bed *testbed.Bed) string {
	t.Helper()
	config := rest.CopyConfig(bed.REST)
	testbed.Must(t, rest.LoadTLSFiles(config))
	return string(config.CAData)
}

func awaitIdentity(p place, ca string) {
	p.t.Helper()
	testbed.Eventually(p.t, func() error {
		_, accountErr := p.bed.Client.CoreV1().ServiceAccounts(p.ns).Get(p.t.Context(), "default", metav1.GetOptions{})
		cm, err := p.bed.Client.CoreV1().ConfigMaps(p.ns).Get(p.t.Context(), rootCA, metav1.GetOptions{})
		return cmp.Or(accountErr, err, testbed.Equal("data", fmt.Sprint(cm.Data), fmt.Sprint(map[string]string{"ca.crt": ca})))
	})
}

// tamper deletes the default account and spoils the root CA.
func tamper(p place) {
	p.t.Helper()
	testbed.Must(p.t, p.bed.Client.CoreV1().ServiceAccounts(p.ns).Delete(p.t.Context(), "default", metav1.DeleteOptions{}))
	_, err := p.bed.Client.CoreV1().ConfigMaps(p.ns).Patch(p.t.Context(), rootCA, types.MergePatchType, []byte(`{"data":{"ca.crt":"x","more":"y"}}`), metav1.PatchOptions{})
	testbed.Must(p.t, err)
}

func TestIdentity(t *testing.T) {
	bed := testbed.Shared(t)
	ca := "# The cluster's CA\n" + clusterCA(t, bed)
	file := filepath.Join(t.TempDir(), "ca.crt")
	testbed.Must(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(ca, "\n", "\r\n")), 0o600))

	settled, terminating := newPlace(t, bed), newBarePlace(t, bed)
	_, err := bed.Client.CoreV1().ConfigMaps(settled.ns).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: rootCA, Annotations: map[string]string{"kubernetes.io/description": "Another program's words."}},
		Data:       map[string]string{"ca.crt": ca},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
	terminating.namespace().delete(background)
	flyball := bed.Run(t, identityControllers(t, file)...)

	p := newBarePlace(t, bed)
	awaitIdentity(p, ca)
	tamper(p)
	awaitIdentity(p, ca)
	testbed.Must(t, bed.Client.CoreV1().ConfigMaps(p.ns).Delete(t.Context(), rootCA, metav1.DeleteOptions{}))
	awaitIdentity(p, ca)
	flyball.AwaitQuiet(t, "")
	testbed.Must(t, cmp.Or(
		testbed.Equal("requests for five writes", work(flyball, p.ns), 5),
		testbed.Equal("requests in a settled namespace", work(flyball, settled.ns), 0),
		testbed.Equal("requests in a terminating namespace", work(flyball, terminating.ns), 0)))
}
