package cli_test

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestManifests(t *testing.T) {
	bed := testbed.Shared(t)
	// The API server then warns of any pod template that is less than restricted.
	bed.ApplyObject(t, "", &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: rbac.Namespace, Labels: map[string]string{"pod-security.kubernetes.io/warn": "restricted"}},
	})
	config := file(t, `
apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - {name: "no", controllers: [garbagecollector], exclude: [secrets], replicas: 3, mounts: [{secret: ca, path: /keys}]}
  - {name: rest, controllers: ["*", -garbagecollector, role-follower]}
network: {maxEndpointsPerSlice: 7}
`)
	printed := admin(t, "manifests", "--config", config, "--image=example.com/flyball:1", "--admission-policy").exits(t, 0)
	if out := bed.Kubectl(t, "apply", "--server-side", "--warnings-as-errors", "-f", file(t, printed.out)); printed.err != "" || strings.Count(out, "namespace/") != 1 {
		t.Errorf("%s%s", printed.err, out)
	}

	deployment, err := bed.Client.AppsV1().Deployments(rbac.Namespace).Get(t.Context(), "flyball-no", metav1.GetOptions{})
	testbed.Must(t, err)
	pod := deployment.Spec.Template.Spec
	testbed.Must(t, testbed.Equal("replicas", *deployment.Spec.Replicas, 3))
	testbed.Must(t, testbed.Equal("image", pod.Containers[0].Image, "example.com/flyball:1"))
	testbed.Must(t, testbed.Equal("the mount", pod.Volumes[1].Secret.SecretName+" "+pod.Containers[0].VolumeMounts[1].MountPath, "ca /keys"))
	testbed.Must(t, testbed.Equal("the config's source", pod.Volumes[0].DownwardAPI.Items[0].FieldRef.FieldPath, "metadata.annotations['flyball.io/config']"))
	config = file(t, deployment.Spec.Template.Annotations["flyball.io/config"])
	loaded, err := manager.Load(config)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("a setting", loaded.Network.MaxEndpointsPerSlice, 7))
	admin(t, "rbac", "--audit", "--config", config, "--slice=rest").exits(t, 0)

	// The container's command line, with the mount and the port moved, passes the container's probes.
	account, address := bed.AsAccount(t, rbac.Namespace, pod.ServiceAccountName), testbed.FreeAddress(t)
	link := linkTo(t, "flyball")
	background(t, link, append(pod.Containers[0].Args, "--config", config, "--serve", address, "--kubeconfig", testbed.Kubeconfig(t, account))...)
	for _, probe := range []*corev1.Probe{pod.Containers[0].LivenessProbe, pod.Containers[0].ReadinessProbe} {
		testbed.Eventually(t, func() error {
			return testbed.Equal(probe.HTTPGet.Path, get(t, http.DefaultClient, "http://"+address+probe.HTTPGet.Path).code, http.StatusOK)
		})
	}

	schema, err := bed.Client.FlowcontrolV1().FlowSchemas().Get(t.Context(), "flyball-no-leases", metav1.GetOptions{})
	testbed.Must(t, err)
	client, err := rest.HTTPClientFor(account)
	testbed.Must(t, err)
	testbed.Eventually(t, func() error {
		answer := get(t, client, account.Host+"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"+frontEndName)
		return testbed.Equal("flow schema", answer.header.Get("X-Kubernetes-PF-FlowSchema-UID"), string(schema.UID))
	})
}
