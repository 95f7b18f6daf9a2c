package forecast

import (
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestWithdrawn(t *testing.T) {
	const (
		roles     = "clusterroles.rbac.authorization.k8s.io"
		bindings  = "rolebindings.rbac.authorization.k8s.io"
		slice     = "endpointslices.discovery.k8s.io"
		readJobs  = `{"rules": [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "list"]}]}`
		oneReady  = `{"endpoints": [{"addresses": ["10.0.0.1"]}], "ports": [{"port": 80}]}`
		unready   = `{"endpoints": [{"addresses": ["10.0.0.1"], "conditions": {"ready": false}}], "ports": [{"port": 80}]}`
		addressed = `{"subsets": [{"addresses": [{"ip": "10.0.0.1"}]}]}`
	)
	for _, tt := range []struct{ name, resource, before, after, want string }{
		{"a role is emptied", roles, readJobs, `{}`, "the right to get jobs.batch; the right to list jobs.batch"},
		{"a role is widened", roles, readJobs, `{"rules": [{"apiGroups": ["batch"], "resources": ["*"], "verbs": ["*"]}]}`, ""},
		{"a role is filled", roles, `{}`, readJobs, ""},
		{"a subject goes", bindings, `{"subjects": [{"kind": "User", "name": "ann"}]}`, `{}`, "the role from User ann"},
		{"an endpoint turns unready", slice, oneReady, unready, "the endpoint 10.0.0.1; the endpoint 10.0.0.1:80/TCP"},
		{"an endpoint turns ready", slice, unready, oneReady, ""},
		{"an unready endpoint goes", slice, unready, `{}`, ""},
		{"a port changes", slice, oneReady, strings.Replace(oneReady, "80", "81", 1), "the endpoint 10.0.0.1:80/TCP"},
		{"an address turns unready", "endpoints", addressed, strings.Replace(addressed, "addresses", "notReadyAddresses", 1), "the endpoint 10.0.0.1"},
		{"a token is invalidated", "secrets", `{}`, `{"metadata": {"labels": {"kubernetes.io/legacy-token-invalid-since": "2026-01-01"}}}`, "the validity of its token"},
		{"a Secret is labelled", "secrets", `{}`, `{"metadata": {"labels": {"a": "b"}}}`, ""},
		{"another kind has rules", "widgets.example.com", readJobs, `{}`, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			words, err := withdrawn(tt.resource, []byte(tt.before), []byte(tt.after))
			if got := strings.Join(words, "; "); err != nil || got != tt.want {
				t.Errorf("got %q, %v; want %q", got, err, tt.want)
			}
		})
	}
}

func TestAnEndpointThatMovesIsNotWithdrawn(t *testing.T) {
	slice := func(service string, ready bool, addresses ...string) *discoveryv1.EndpointSlice {
		s := &discoveryv1.EndpointSlice{}
		s.Labels = map[string]string{discoveryv1.LabelServiceName: service}
		for _, address := range addresses {
			s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: &ready}})
		}
		return s
	}
	resource := kind.EndpointSlice.Source().Resource
	loses := client.Write{Verb: "update", Resource: resource, Namespace: "a", Name: "1", Old: slice("web", true, "x", "y"), New: slice("web", true, "x")}
	for name, tt := range map[string]struct {
		other client.Write
		want  int
	}{
		"to another slice":           {client.Write{Verb: "update", Namespace: "a", Old: slice("web", true), New: slice("web", true, "y")}, 0},
		"to a new slice":             {client.Write{Verb: "create", Namespace: "a", New: slice("web", true, "y")}, 0},
		"and turns unready":          {client.Write{Verb: "create", Namespace: "a", New: slice("web", false, "y")}, 1},
		"to another Service":         {client.Write{Verb: "create", Namespace: "a", New: slice("api", true, "y")}, 1},
		"to another namespace":       {client.Write{Verb: "create", Namespace: "b", New: slice("web", true, "y")}, 1},
		"to a slice that is deleted": {client.Write{Verb: "delete", Namespace: "a", Old: slice("web", true, "y")}, 1},
	} {
		tt.other.Resource = resource
		report := New(loop.Slice{}, []loop.Forecast{{Writes: []client.Write{loses, tt.other}}})
		if got := report.Withdrawals(); got != tt.want || len(report.Unknown) > 0 {
			t.Errorf("%s: got %d withdrawals, want %d: %+v", name, got, tt.want, report)
		}
	}
}
