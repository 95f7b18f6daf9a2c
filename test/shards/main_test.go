package shards

import (
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

// Without nodes nothing but the test and flyball touches a pod.
func TestMain(m *testing.M) { testbed.Main(m, "--members=1", "--nodes=0") }
