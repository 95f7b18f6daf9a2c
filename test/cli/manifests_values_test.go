package cli_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/test/testbed"
)

const twoSlices = "{apiVersion: flyball.io/v1alpha1, kind: Config, slices: [{name: jobs, controllers: [job]}, {name: ttl, controllers: [ttl]}]}"

// printedObject returns the manifests' object of that kind and name, or nil.
func printedObject[T any](t *testing.T, manifests, kind, name string) *T {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var header metav1.PartialObjectMetadata
		testbed.Must(t, yaml.Unmarshal([]byte(document), &header))
		if header.Kind == kind && header.Name == name {
			object := new(T)
			testbed.Must(t, yaml.Unmarshal([]byte(document), object))
			return object
		}
	}
	return nil
}

func TestASlicesValuesReplaceTheCommonOnes(t *testing.T) {
	out := flyball(t, "manifests", "--config", file(t, twoSlices), "--values", file(t, `
env: [{name: HTTPS_PROXY, value: "http://proxy"}]
podLabels: {team: platform}
resources: {limits: {memory: 1Gi}}
serviceAccount: {annotations: {role: common}}
serviceMonitor: {enabled: true}
slices:
  ttl:
    priorityClassName: ""
    env: []
    resources: {}
    serviceAccount: {annotations: {role: own}}
    serviceMonitor: {enabled: false}
`)).exits(t, 0).out
	type outcome struct {
		Class, Team, Limit, Request, Role string
		Variables                         int
		Quota, Monitor                    bool
	}
	for name, want := range map[string]outcome{
		"flyball-jobs": {Class: "system-cluster-critical", Team: "platform", Limit: "1Gi", Request: "0", Role: "common", Variables: 1, Quota: true, Monitor: true},
		"flyball-ttl":  {Team: "platform", Limit: "0", Request: "128Mi", Role: "own"},
	} {
		pod := printedObject[appsv1.Deployment](t, out, "Deployment", name).Spec.Template
		container := pod.Spec.Containers[0]
		got := outcome{
			Class:     pod.Spec.PriorityClassName,
			Team:      pod.Labels["team"],
			Limit:     container.Resources.Limits.Memory().String(),
			Request:   container.Resources.Requests.Memory().String(),
			Role:      printedObject[corev1.ServiceAccount](t, out, "ServiceAccount", name).Annotations["role"],
			Variables: len(container.Env),
			Quota:     printedObject[corev1.ResourceQuota](t, out, "ResourceQuota", name) != nil,
			Monitor:   printedObject[metav1.PartialObjectMetadata](t, out, "ServiceMonitor", name) != nil,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"toleration: []":                                    `unknown key "toleration"`,
		"slices: {job: {}}":                                 `unknown slice "job"`,
		"podLabels: {n: 1}":                                 "podLabels",
		"env: [{nam: a}]":                                   `env[0]: unknown key "nam"`,
		"priorityClassName: Very High":                      `priorityClassName "Very High"`,
		"slices: {ttl: {resources: {limit: {}}}}":           `slices.ttl.resources: unknown key "limit"`,
		"slices: {ttl: {podLabels: {flyball.io/slice: a}}}": "slices.ttl.podLabels must not have flyball.io/slice",
	} {
		refused := flyball(t, "manifests", "--config", file(t, twoSlices), "--values", file(t, values)).exits(t, 1)
		contains(t, refused.err, "--values", want)
		testbed.Must(t, testbed.Equal("the output", refused.out, ""))
	}
}
