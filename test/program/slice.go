package program

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// Slice returns `flyball run` for the controllers, under the slice's generated role.
func Slice(t testing.TB, bed *testbed.Bed, name string, controllers ...string) Program {
	t.Helper()
	cfg := config.Config{Slices: []config.SliceConfig{{Name: name, Controllers: controllers}}}
	s, err := manager.Slice(&cfg, name)
	testbed.Must(t, err)
	kubeconfig, err := clientcmd.LoadFromFile(bed.Kubeconfig)
	testbed.Must(t, err)
	kubeconfig.AuthInfos["hub"] = &clientcmdapi.AuthInfo{Token: bed.Grant(t, s.Needs()).BearerToken}
	path := filepath.Join(bed.Dir, name+".kubeconfig")
	testbed.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
	return Program{Name: name, Command: func(testing.TB, *testbed.Bed) []string {
		return []string{testbed.Root("bin", "flyball"), "run", "--serve=", "--kubeconfig", path, "--slice", name, "--controllers", strings.Join(controllers, ",")}
	}}
}
