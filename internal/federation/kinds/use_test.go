package kinds

import (
	"slices"
	"testing"
)

func TestUsedBy(t *testing.T) {
	pod := parse(t, `{apiVersion: v1, kind: Pod, metadata: {namespace: shop, labels: {app: web}}, spec: {serviceAccountName: runner,
containers: [{envFrom: [{secretRef: {name: key}}]}], volumes: [{persistentVolumeClaim: {claimName: data}}]}}`)
	const binding = "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, "
	for text, want := range map[string]bool{
		"apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: key}":                                                      true,
		"apiVersion: v1, kind: Secret, metadata: {namespace: other, name: key}":                                                     false,
		"apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: key}":                                                   false,
		"apiVersion: v1, kind: ServiceAccount, metadata: {namespace: shop, name: runner}":                                           true,
		"apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data}":                                      true,
		"apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: logs}":                                      false,
		"apiVersion: v1, kind: Service, metadata: {namespace: shop}, spec: {selector: {app: web}}":                                  true,
		"apiVersion: v1, kind: Service, metadata: {namespace: shop}, spec: {selector: {app: db}}":                                   false,
		"apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop}, spec: {podSelector: {}}":               true,
		"apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: shop}, spec: {selector: {matchLabels: {app: db}}}": false,
		binding + "metadata: {namespace: shop}, subjects: [{kind: ServiceAccount, name: runner}]":                                   true,
		binding + "metadata: {namespace: other}, subjects: [{kind: ServiceAccount, name: runner}]":                                  false,
		binding + "metadata: {namespace: other}, subjects: [{kind: ServiceAccount, name: runner, namespace: shop}]":                 true,
		binding + "metadata: {namespace: other}, subjects: [{kind: Group, name: 'system:serviceaccounts:shop'}]":                    true,
		binding + "metadata: {namespace: shop}, subjects: [{kind: User, name: runner}]":                                             false,
	} {
		if got := UsedBy(parse(t, "{"+text+"}"))(pod); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
	for _, text := range []string{"{apiVersion: v1, kind: Service, spec: {type: ExternalName}}", "{apiVersion: example.com/v1, kind: Secret}"} {
		if UsedBy(parse(t, text)) != nil {
			t.Errorf("a pod is said to show whether it uses %s", text)
		}
	}
}

func TestCallees(t *testing.T) {
	const webhooks = "apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: "
	for text, want := range map[string][]string{
		webhooks + "[{clientConfig: {service: {namespace: a}}}, {clientConfig: {service: {namespace: b}}}]": {"a", "b"},
		webhooks + "[{clientConfig: {url: 'https://example.test'}}]":                                        nil,
		"apiVersion: apiregistration.k8s.io/v1, kind: APIService, spec: {service: {namespace: a}}":          {"a"},
		"apiVersion: example.com/v1, kind: APIService, spec: {service: {namespace: a}}":                     nil,
	} {
		if got := Callees(parse(t, "{"+text+"}")); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestMadeBy(t *testing.T) {
	for _, tt := range []struct {
		kind, owner string
		want        bool
	}{
		{"Deployment", "kind: ReplicaSet, name: web-h4sh", true},
		{"Deployment", "kind: ReplicaSet, name: web-admin-h4sh", false},
		{"StatefulSet", "kind: StatefulSet, name: web", true},
		{"StatefulSet", "kind: DaemonSet, name: web", false},
		{"CronJob", "kind: Job, name: web-29000000", true},
		{"CronJob", "kind: Job, name: web-migrate", false},
	} {
		pod := parse(t, "{kind: Pod, metadata: {labels: {pod-template-hash: h4sh}, ownerReferences: [{controller: true, "+tt.owner+"}]}}")
		if got := MadeBy(tt.kind, "web", pod); got != tt.want {
			t.Errorf("%+v: got %t", tt, got)
		}
	}
}

func TestWorks(t *testing.T) {
	for text, want := range map[string]bool{
		`status: {}`: false,
		`status: {conditions: [{type: Ready, status: "True"}]}`:                    true,
		`status: {readyReplicas: 1, conditions: [{type: Ready, status: "False"}]}`: false,
		`spec: {replicas: 3}, status: {readyReplicas: 2}`:                          false,
		`spec: {replicas: 3}, status: {availableReplicas: 3}`:                      true,
	} {
		if got := Works(parse(t, "{kind: Widget, "+text+"}")); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
