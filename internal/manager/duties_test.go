package manager

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/config"
)

func TestWhatAConfigLeavesUnrun(t *testing.T) {
	const (
		keys   = "identity: {rootCAFile: ca, serviceAccountKeyFile: sa, signingCA: {certFile: c, keyFile: k}}, "
		ranges = "nodes: {allocateCIDRs: true, clusterCIDR: 10.244.0.0/16}, "
		whole  = "{name: main, controllers: [core, bootstrapsigner, tokencleaner"
	)
	tests := []struct{ name, config, want string }{
		{"all that kubeadm runs", keys + ranges + "slices: [" + whole + "]}]", ""},
		{"no ranges", keys + "slices: [" + whole + "]}]", "node-ipam-controller"},
		{"no ranges, by choice", keys + "unwanted: [nodeipam], slices: [" + whole + "]}]", ""},
		{"what kubeadm adds", keys + ranges + "slices: [{name: main, controllers: [core]}]", "bootstrap-signer-controller token-cleaner-controller"},
		{"left out is not unwanted", keys + ranges + "slices: [" + whole + ", -garbagecollector]}]", "garbage-collector-controller"},
		{"one that only advises", keys + ranges + "slices: [" + whole + ", -validatingadmissionpolicy-status-controller]}]", ""},
		{"a family takes in its opt-in controllers", "unwanted: [core], slices: [{name: main, controllers: [job]}]", ""},
		{"what another slice runs is wanted", "unwanted: [core], slices: [{name: main, controllers: [job]}, {name: b, controllers: [ttl]}]", "ttl-controller"},
		{"what is switched off in the incumbent is no duty",
			keys + ranges + "slices: [" + whole + ", -garbagecollector]}, {name: gc, controllers: [garbagecollector], besideIncumbent: [garbagecollector]}]", ""},
		{"part of kro", "slices: [{name: main, controllers: [graph-instance]}]", "graph-revision resource-graph-definition"},
		{"part of a cloud's", "cloud: {provider: static, configFile: f}, slices: [{name: main, controllers: [service]}]",
			"cloud-node-controller cloud-node-lifecycle-controller node-route-controller"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var c config.Config
			if err := yaml.UnmarshalStrict([]byte("{"+tt.config+"}"), &c); err != nil {
				t.Fatal(err)
			}
			slice, err := Slice(&c, "main")
			if err != nil {
				t.Fatal(err)
			}
			lease := slice.Incumbents[slice.Controllers[0].Name].String()
			unrun := slices.DeleteFunc(slice.Duties[lease], func(name string) bool {
				_, run := slice.Incumbents[name]
				return run || slices.Contains(slice.Unwanted, name)
			})
			if got := strings.Join(unrun, " "); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAMisspeltUnwantedControllerIsRefused(t *testing.T) {
	c := config.Config{Unwanted: []string{"nodeipan"}, Slices: []config.SliceConfig{{Name: "main", Controllers: []string{"core"}}}}
	if err := Validate(&c); err == nil || !strings.Contains(err.Error(), `did you mean "nodeipam"`) {
		t.Errorf("got %v", err)
	}
}

func TestEveryOptInDutyHasARemedy(t *testing.T) {
	c := config.Config{Settings: config.Settings{Cloud: config.CloudSettings{Provider: "static"}}}
	for _, controller := range Catalog(&c) {
		_, duty := usualIncumbent(&c, controller)
		if has := controller.Remedy != ""; has != (duty && controller.OptIn) {
			t.Errorf("%s: has a remedy: %v", controller.Name, has)
		}
	}
}
