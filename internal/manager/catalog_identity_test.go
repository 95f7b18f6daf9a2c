package manager

import (
	"slices"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// None of the files exists: choosing controllers and working out their roles opens none.
func TestKeyHoldersWaitForTheirSettings(t *testing.T) {
	for name, settings := range map[string]config.IdentitySettings{
		"csrsigning":                           {KubeletServingCA: csrsigner.Files{CertFile: "absent", KeyFile: "absent"}},
		"serviceaccount-token":                 {ServiceAccountKeyFile: "absent"},
		"legacy-service-account-token-cleaner": {ServiceAccountKeyFile: "absent"},
		"kube-apiserver-serving-clustertrustbundle-publisher-controller": {RootCAFile: "absent"},
	} {
		for _, given := range []config.IdentitySettings{{}, settings} {
			cfg := config.Config{Slices: []config.SliceConfig{{Name: "all", Controllers: []string{"*"}}}, Settings: config.Settings{Identity: given}}
			slice, err := Slice(&cfg, "all")
			if err != nil {
				t.Fatal(err)
			}
			on := slices.ContainsFunc(slice.Controllers, func(c loop.Controller) bool { return c.Name == name || slices.Contains(c.Aliases, name) })
			if on != (given == settings) {
				t.Errorf("with %+v, %s is on: %t", given, name, on)
			}
		}
	}
}
