package coverage

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

func TestGaps(t *testing.T) {
	failed := schema.GroupVersion{Group: "example.com", Version: "v1"}
	api := func(resource, verb string) discovery.API {
		return discovery.API{Resource: kind.Resource{GroupVersionResource: failed.WithResource(resource)}, Verbs: []string{verb}}
	}
	widgets := discovery.Exclusions{{Group: failed.Group, Resource: "widgets"}}
	tests := []struct {
		name    string
		known   []discovery.API
		exclude discovery.Exclusions
		want    int
	}{
		{"never described", nil, nil, 1},
		{"never described, and another group is excluded", nil, discovery.Exclusions{{Resource: "secrets"}}, 1},
		{"never described, and excluded", nil, widgets, 0},
		{"known to store nothing", []discovery.API{api("metrics", "list")}, nil, 0},
		{"known to store something", []discovery.API{api("widgets", "delete")}, nil, 1},
		{"all that it stores is excluded", []discovery.API{api("metrics", "list"), api("widgets", "delete")}, widgets, 0},
		{"some of what it stores is excluded", []discovery.API{api("gadgets", "delete"), api("widgets", "delete")}, widgets, 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := &discovery.Snapshot{APIs: tt.known, Failed: map[schema.GroupVersion]string{failed: "down"}}
			if got := Gaps(s, tt.exclude, func(api discovery.API) bool { return api.Can("delete") }); len(got) != tt.want {
				t.Errorf("got %q, want %d gaps", got, tt.want)
			}
		})
	}
}
