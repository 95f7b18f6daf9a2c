package cleanup

import (
	"testing"

	"github.com/flyball-io/flyball/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
