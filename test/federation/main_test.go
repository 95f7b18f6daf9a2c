package federation

import (
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

// No controller runs in the members: the tests write their status.
func TestMain(m *testing.M) { testbed.Main(m, "--members=2", "--nodes=0") }
