package cli_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/core/identity/serviceca"
	"github.com/flyball-io/flyball/internal/core/workload/daemonset"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestOpenShift(t *testing.T) {
	t.Parallel()
	bed := testbed.Private(t, "--nodes=0")

	t.Run("the service CA's ConfigMap is kept, and its content left alone", func(t *testing.T) {
		const name, inject = "openshift-service-ca.crt", "service.beta.openshift.io/inject-cabundle"
		p, namespace := bed.Run(t, serviceca.Controller), bed.Namespace(t)
		await := func(content string) {
			testbed.Eventually(t, func() error {
				cm, err := bed.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
				return cmp.Or(err, testbed.Equal("request", cm.Annotations[inject], "true"), testbed.Equal("data", fmt.Sprint(cm.Data), "map[service-ca.crt:"+content+"]"))
			})
		}
		await("")
		bed.Kubectl(t, "-n", namespace, "patch", "configmap", name, "-p", `{"metadata":{"annotations":null},"data":{"service-ca.crt":"injected"}}`)
		await("injected")
		p.AwaitQuiet(t, namespace)
		bed.Kubectl(t, "-n", namespace, "delete", "configmap", name, "--wait=false")
		await("")
	})

	t.Run("a DaemonSet keeps to its namespace's nodes", func(t *testing.T) {
		for _, role := range []string{"infra", "worker"} {
			bed.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {role: %[1]s}}}", role))
		}
		p, namespace := bed.Run(t, daemonset.OnOpenShift(labels.SelectorFromSet(labels.Set{"role": "worker"}))), bed.Namespace(t)
		bed.Apply(t, namespace, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {tolerations: [{operator: Exists}], containers: [{name: main, image: app}]}}}}`)
		await := func(want string) {
			testbed.Eventually(t, func() error {
				var nodes []string
				for _, pod := range bed.Pods(t, namespace) {
					if pod.DeletionTimestamp == nil {
						nodes = append(nodes, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0])
					}
				}
				slices.Sort(nodes)
				return testbed.Equal("nodes", fmt.Sprint(nodes), want)
			})
		}
		await("[worker]")
		bed.Kubectl(t, "annotate", "namespace", namespace, "openshift.io/node-selector=")
		await("[infra worker]")
		bed.Kubectl(t, "annotate", "namespace", namespace, "scheduler.alpha.kubernetes.io/node-selector=role=infra")
		await("[infra]")
		testbed.Must(t, testbed.Equal("pods ever made", p.Count("create", "pods", namespace), 2))
	})

	t.Run("its command line starts the front end", func(t *testing.T) {
		// OpenShift's API server makes this role itself.
		bed.Kubectl(t, "create", "clusterrole", "publisher", "--verb=create,update", "--resource=configmaps")
		bed.Kubectl(t, "create", "clusterrolebinding", "publisher", "--clusterrole=publisher", "--serviceaccount=kube-system:service-ca-cert-publisher")
		rootFile, serviceFile := filepath.Join(bed.Dir, "pki", "ca.crt"), filepath.Join(bed.Dir, "pki", "front-proxy-ca.crt")
		config := file(t, fmt.Sprintf(`{"kind": "KubeControllerManagerConfig", "extendedArguments": {}, "serviceServingCert": {"certFile": %q}}`, serviceFile))
		p, _ := frontEnd(t, append(kubeadmFlags(bed), "--openshift-config="+config, "--controllers=-ttl", "--controllers=selinux-warning-controller",
			"--feature-gates=GatewayAPI=true", "--allocate-node-cidrs=false")...)
		namespace := bed.Namespace(t)
		bed.Apply(t, namespace, `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}}`)
		root, rootErr := os.ReadFile(rootFile)
		service, serviceErr := os.ReadFile(serviceFile)
		testbed.Must(t, cmp.Or(rootErr, serviceErr))
		testbed.Eventually(t, func() error {
			_, publishErr := bed.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "openshift-service-ca.crt", metav1.GetOptions{})
			secret, err := bed.Client.CoreV1().Secrets(namespace).Get(t.Context(), "token", metav1.GetOptions{})
			return cmp.Or(publishErr, err,
				testbed.Equal("root CA", string(secret.Data[corev1.ServiceAccountRootCAKey]), string(root)),
				testbed.Equal("service CA", string(secret.Data["service-ca.crt"]), string(root)+"\n"+string(service)))
		})
		contains(t, p.Log(t), `"this controller does not run" controller="selinux-warning-controller"`)
	})
}
