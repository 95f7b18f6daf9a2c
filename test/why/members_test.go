package why_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMembers(t *testing.T) {
	s, cfg := newScene(t), new(config.Config)
	paris := s.Member(t, 1)
	for _, crd := range member.CRDs() {
		s.ApplyObject(t, "", crd)
	}
	s.why("placementpolicy/none", mistaken, "there is no")
	s.why("cluster/none", mistaken, "there is no")
	if out, code := s.flyball("join", "paris", "--member-kubeconfig", paris.Kubeconfig); code != 0 {
		t.Fatalf("join: status %d, %s", code, out)
	}
	const optIn = `labels: {flyball.io/federate: "true"}`
	federated := func(state string) string {
		return strings.Replace(deployment("web", state, ""), "{name: web}", "{name: web, "+optIn+"}", 1)
	}
	s.apply(federated("unready"))
	s.why("deploy/web", held, "has not been placed", "federation-propagation-controller: nobody runs it")

	cfg.Federation.ProbeFailures, cfg.Federation.ProbeTimeout = 1, metav1.Duration{Duration: time.Minute}
	run(t, s.Bed, cfg, "federation-cluster-controller", "federation-propagation-controller")
	run(t, paris, new(config.Config), "deployment-controller", "replicaset-controller", "serviceaccount-controller")
	s.why("deploy/web", held, "is not federated: the namespace is not enabled")

	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, %s}}`, s.ns, optIn))
	s.why("deploy/web", held, "member paris: 0 of 2 available", "Deployment/web in paris", "ReplicaSet/web-", "runs and is not ready", "→ in paris: check its readiness probe")
	s.as("deployments").why("deploy/web", held, "member paris: 0 of 2 available", "Deployment/web in paris: unknown", "forbidden")
	s.apply(federated("ready"))
	s.why("deploy/web", healthy, "Deployment/web is healthy: 2 of 2 available, in paris\n")

	s.apply(fmt.Sprintf(`{apiVersion: flyball.io/v1alpha1, kind: Cluster, metadata: {name: paris}, spec: {server: %q}}`, deadServer(t)))
	s.why("deploy/web", held, "member paris", "Cluster/paris: ClusterNotReady", "flyball unjoin paris")
	testbed.Must(t, s.Client.AppsV1().Deployments(s.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.why("deploy/web", held, "terminating", "waits for the copies to go", "Cluster/paris: ClusterNotReady")
}
