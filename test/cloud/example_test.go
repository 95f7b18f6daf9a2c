package cloud

import (
	"os"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestTheExample(t *testing.T) {
	c := emptyCluster(t)
	config, err := manager.Load(testbed.Root("examples", "cloud", "flyball.yaml"))
	testbed.Must(c, err)
	config.Cloud.ConfigFile = testbed.Root(config.Cloud.ConfigFile)
	slice, err := manager.Slice(config, "cloud")
	testbed.Must(c, err)
	objects, err := os.ReadFile(testbed.Root("examples", "cloud", "objects.yaml"))
	testbed.Must(c, err)
	c.Apply(c, c.namespace, string(objects))
	c.Start(c, testbed.NewProcess(c), loop.Options{Slice: slice})
	c.await(c.node("metal-1"), "static://metal-1 lab rack-1 large 192.0.2.11")
	c.await(c.service("intranet"), "192.0.2.240 held")
	c.await(c.service("storefront"), "203.0.113.8 held")
}
