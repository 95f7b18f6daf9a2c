package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

func (f *fleet) testPlacing(t *testing.T) {
	// These two fall in different ranges, and so perhaps to different processes.
	for _, ns := range []string{"range-1", "range-2"} {
		f.hub.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, %s}}", ns, optIn))
		await(t, f.hub, kind.Namespace, "", ns, report, "cloud: in place; edge: in place")
		f.hub.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, "+optIn+"}, data: {k: v}}")
		await(t, f.hub, kind.ConfigMap, ns, "c", report, "cloud: in place; edge: in place")
		await(t, f.cloud, kind.ConfigMap, ns, "c", "{.data.k}", "v")
		await(t, f.edge, kind.ConfigMap, ns, "c", "{.data.k}", "v")
	}
	testbed.Consistently(t, time.Second, func() error {
		writes := func(r testbed.Request) bool {
			return r.IsWrite() && r.Resource == "configmaps" && strings.HasPrefix(r.Namespace, "range-")
		}
		got := fmt.Sprint(len(f.propagation.Requests(writes)), " on the hub, ", len(f.agent.traffic.Requests(writes)), " through the agent")
		return testbed.Equal("writes for two objects", got, "4 on the hub, 2 through the agent")
	})

	// An account may grant what it does not hold itself only with the verb escalate.
	f.hub.Apply(t, "range-1", "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r, "+optIn+"}, rules: [{apiGroups: [''], resources: [pods], verbs: [delete]}]}")
	await(t, f.hub, kind.Define[rbacv1.Role]("roles", kind.Namespaced, kind.Protobuf), "range-1", "r", report, "cloud: in place; edge: in place")
}

// testImpersonation has a tenant that no member has bound. Only edge has joined with --allow-impersonation.
func (f *fleet) testImpersonation(t *testing.T) {
	f.hub.Apply(t, member.Namespace, "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: tenant}, spec: {serviceAccountName: writer}}")
	f.hub.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: tenant, "+optIn+", annotations: {flyball.io/placement-policy: tenant}}}")
	f.hub.Apply(t, "tenant", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, "+optIn+"}}")
	testbed.Eventually(t, func() error {
		return contains(read(t, f.hub, kind.ConfigMap, "tenant", "c", report), `User "system:serviceaccount:tenant:writer" cannot`, "cannot impersonate")
	})
	for _, bed := range []*testbed.Bed{f.cloud, f.edge} {
		testbed.Must(t, testbed.Equal("the copy", read(t, bed, kind.ConfigMap, "tenant", "c", "{.metadata.name}"), gone))
	}
	testbed.Must(t, f.hub.Client.CoreV1().ConfigMaps("tenant").Delete(t.Context(), "c", metav1.DeleteOptions{}))
}
