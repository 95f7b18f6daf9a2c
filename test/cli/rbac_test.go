package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/flyball-io/flyball/internal/cli/rbac/audit"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

// install serves a namespaced kind in example.com, and returns its resource.
func install(t *testing.T, kindName string) schema.GroupVersionResource {
	bed, plural := testbed.Shared(t), strings.ToLower(kindName)+"s"
	bed.Apply(t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, plural, kindName))
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: plural}
	testbed.Eventually(t, func() error {
		_, served := bed.Discover(t).Resource(resource.GroupResource())
		return testbed.Equal("served", served, true)
	})
	return resource
}

func verbsOn(entries []audit.Entry, resource string) []string {
	if i := slices.IndexFunc(entries, func(e audit.Entry) bool { return e.Resource == resource && e.Namespace == "" }); i >= 0 {
		return entries[i].Verbs
	}
	return nil
}

func TestRolesAndAudit(t *testing.T) {
	bed := testbed.Shared(t)
	run := func(args ...string) result {
		return admin(t, append([]string{"rbac", "--controllers=garbagecollector", "--slice=audited", "--exclude=secrets"}, args...)...)
	}
	contains(t, run("--audit").exits(t, 1).err, "flyball rbac --slice=audited --controllers=garbagecollector --exclude=secrets | kubectl apply")

	bed.Apply(t, "", run().exits(t, 0).out)
	role, err := bed.Client.RbacV1().ClusterRoles().Get(t.Context(), rbac.DiscoveredRole("audited"), metav1.GetOptions{})
	testbed.Must(t, err)
	for _, rule := range role.Rules {
		if words := strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs), " "); strings.ContainsAny(words, "*/") || slices.Contains(rule.Resources, "secrets") || slices.Contains(rule.Verbs, "update") {
			t.Errorf("too wide: %s", words)
		}
	}
	contains(t, run("--audit").exits(t, 0).out, "0 missing, 0 surplus")
	contains(t, run("--exclude=secret").exits(t, 0).err, `did you mean "secrets"`)

	install(t, "Latecomer")
	namespace := bed.Namespace(t)
	bed.Apply(t, namespace, `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: extra}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: extra}
subjects: [{kind: Group, name: "system:serviceaccounts:flyball-system"}]
roleRef: {kind: Role, name: extra}
`)
	report := decode[audit.Report](t, run("--audit", "-o", "json").exits(t, 1))
	testbed.Must(t, testbed.Equal("uncovered", fmt.Sprint(report.Uncovered), "[latecomers.example.com]"))
	contains(t, run("--audit").out, "missing latecomers.example.com delete,get,list,patch,watch", "surplus secrets get "+namespace+" - role/"+namespace+"/extra")
}

func TestAuditOfTheStockCollector(t *testing.T) {
	r := admin(t, "rbac", "--audit", "--service-account=kube-system/generic-garbage-collector", "-o", "json").exits(t, 0)
	report := decode[audit.Report](t, r)
	testbed.Must(t, testbed.Equal("controllers", fmt.Sprint(report.Controllers), "[garbage-collector-controller]"))
	for resource, want := range map[string]string{"deployments.apps": "[update]", "pods/exec": "[get]", "deployments.apps/scale": "[get patch update]"} {
		testbed.Must(t, testbed.Equal("surplus on "+resource, fmt.Sprint(verbsOn(report.Surplus, resource)), want))
	}
}

func TestAuditOfAUser(t *testing.T) {
	args := []string{"rbac", "--audit", "--controllers=replicaset", "--user=ann"}
	contains(t, admin(t, args...).exits(t, 1).out, "0 surplus", "missing pods create,delete,list,patch,watch")
	contains(t, admin(t, append(args, "--group=system:masters")...).exits(t, 0).out, "0 missing", "surplus *.* * - - clusterrole/cluster-admin")
}

func TestAdmissionPolicy(t *testing.T) {
	bed, widgets := testbed.Shared(t), install(t, "Widget")
	bed.Apply(t, "", admin(t, "rbac", "--controllers=garbagecollector", "--slice=confined", "--admission-policy").exits(t, 0).out)
	account := bed.AsAccount(t, rbac.Namespace, rbac.Account("confined"))
	collector, err := dynamic.NewForConfig(account)
	testbed.Must(t, err)
	configMaps, deployments, pods := kind.ConfigMap.Source().GroupVersionResource, kind.Deployment.Source().GroupVersionResource, kind.Pod.Source().GroupVersionResource
	// family makes an owner, and a dependent of a typed kind, a trimmed one and a custom one.
	family := func(t *testing.T) (namespace string) {
		namespace = bed.Namespace(t)
		owner := bed.Apply(t, namespace, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: x}
spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}
`)[0]
		bed.Apply(t, namespace, strings.ReplaceAll(`
apiVersion: v1
kind: ConfigMap
METADATA
data: {a: b}
---
apiVersion: v1
kind: Pod
METADATA
spec: {containers: [{name: c, image: i}]}
---
apiVersion: example.com/v1
kind: Widget
METADATA
spec: {size: 1.5, parts: [{id: 1}]}
`, "METADATA", fmt.Sprintf("metadata: {name: x, labels: {a: b}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: x, uid: %q, blockOwnerDeletion: true}]}", owner.GetUID())))
		return namespace
	}

	namespace := family(t)
	bed.Apply(t, namespace, "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: x}")
	for _, tt := range []struct {
		resource schema.GroupVersionResource
		patch    string
	}{
		{configMaps, `{"data":{"a":"c"}}`},
		{configMaps, `{"data":null}`},
		{configMaps, `{"immutable":true}`},
		{configMaps, `{"metadata":{"labels":null}}`},
		{configMaps, `{"metadata":{"annotations":{"a":"b"},"ownerReferences":null}}`},
		{deployments, `{"spec":{"replicas":5}}`},
		{pods, `{"spec":{"activeDeadlineSeconds":5}}`},
		{widgets, `{"spec":{"parts":[{"id":2}]}}`},
		{kind.Lease.Source().GroupVersionResource, `{"spec":{"holderIdentity":"me"}}`},
	} {
		patch := func(as dynamic.Interface) error {
			_, err := as.Resource(tt.resource).Namespace(namespace).Patch(t.Context(), "x", types.MergePatchType, []byte(tt.patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}
		testbed.Eventually(t, func() error {
			if err := patch(collector); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "only owner references and finalizers") {
				return fmt.Errorf("%s on %s: %v", tt.patch, tt.resource.Resource, err) //nolint:errorlint // It may be nil.
			}
			return nil
		})
		testbed.Must(t, patch(bed.Dynamic))
	}

	process := testbed.NewProcess(t)
	bed.Start(t, process, loop.Options{Slice: slice(t, config.SliceConfig{Name: "confined", Controllers: []string{"garbagecollector"}}), REST: account})
	process.Await(t, health.Active)
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground, metav1.DeletePropagationBackground} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			namespace := family(t)
			testbed.Must(t, bed.Client.AppsV1().Deployments(namespace).Delete(t.Context(), "x", metav1.DeleteOptions{PropagationPolicy: &policy}))
			for _, resource := range []schema.GroupVersionResource{deployments, configMaps, pods, widgets} {
				testbed.Eventually(t, func() error {
					obj, err := bed.Dynamic.Resource(resource).Namespace(namespace).Get(t.Context(), "x", metav1.GetOptions{})
					if policy != metav1.DeletePropagationOrphan || resource == deployments {
						return testbed.Equal(resource.Resource+" gone", apierrors.IsNotFound(err), true)
					}
					testbed.Must(t, err)
					return testbed.Equal("owners", len(obj.GetOwnerReferences()), 0)
				})
			}
		})
	}
}
