package manager

import (
	"strings"
	"testing"
)

func TestCloudSettings(t *testing.T) {
	const (
		static = "cloud: {provider: static, configFile: unopened"
		ranges = "}\nnodes: {clusterCIDR: 10.8.0.0/16}"
		three  = "cloud-node-controller cloud-node-lifecycle-controller service-lb-controller"
	)
	for _, tt := range []struct{ name, slice, settings, want string }{
		{"off without a provider", `["*"]`, "", "running: ;"},
		{"on with one", "[core]", static + "}", "running: " + three + "; behind kube-system/cloud-controller-manager"},
		{"routes need a range", "[core]", static + ranges, "lifecycle-controller node-route-controller service"},
		{"another Lease", "[service]", static + ", leaseName: acme}", "behind kube-system/acme"},
		{"beside the incumbent", "[service], besideIncumbent: [service]", static + "}", "running: service-lb-controller; behind /"},
		{"named without a provider", "[service]", "", "service-lb-controller needs cloud.provider"},
		{"routes named without a range", "[route]", static + "}", "node-route-controller needs nodes.clusterCIDR"},
		{"a file for no provider", "[core]", "cloud: {configFile: f}", "provider is required"},
		{"no file", "[core]", "cloud: {provider: static}", "needs configFile"},
		{"an unknown provider", "[core]", "cloud: {provider: aws}", `provider "aws" is not linked into this program`},
		{"a bad Lease", "[core]", static + ", leaseName: A B}", "cannot name a Lease"},
		{"a negative period", "[core]", static + ", routePeriod: -1s}", "must not be negative"},
		{"a bad range", "[core]", static + "}\nnodes: {clusterCIDR: ten}", "nodes: clusterCIDR"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := cloudOf(t, "apiVersion: flyball.io/v1alpha1\nkind: Config\nslices: [{name: s, controllers: "+tt.slice+"}]\n"+tt.settings)
			if !strings.Contains(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

// cloudOf describes the cloud controllers of the file's slice, or gives its error.
func cloudOf(t *testing.T, text string) string {
	cfg, err := load(t, text)
	if err != nil {
		return err.Error()
	}
	slice, err := Slice(cfg, "s")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	var lease string
	for _, c := range slice.Controllers {
		if IsCloud(c) {
			names, lease = append(names, c.Name), slice.Incumbents[c.Name].String()
		}
	}
	return "running: " + strings.Join(names, " ") + "; behind " + lease
}
