package apps

import (
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
