package shards

import (
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// SliceProgram returns `flyball run` for the controllers, under the slice's generated role.
func SliceProgram(t testing.TB, bed *testbed.Bed, name string, controllers ...string) testbed.Program {
	t.Helper()
	cfg := config.Config{Slices: []config.SliceConfig{{Name: name, Controllers: controllers}}}
	s, err := manager.Slice(&cfg, name)
	testbed.Must(t, err)
	kubeconfig := testbed.Kubeconfig(t, bed.Grant(t, s.Needs()))
	return testbed.Program{Name: name, Command: func(testing.TB, *testbed.Bed) []string {
		return []string{testbed.Root("bin", "flyball"), "run", "--serve=", "--kubeconfig", kubeconfig, "--slice", name, "--controllers", strings.Join(controllers, ",")}
	}}
}
