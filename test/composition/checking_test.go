package composition

import (
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
)

func TestADefinitionThatIsTooCostlyToCheckHoldsUpNoOther(t *testing.T) {
	s := newScene(t)
	start(t, config.CompositionSettings{})
	// The type of this doubles with each link, so that checking it would take days.
	doubling := "[schema.spec.a]" + strings.Repeat(".map(x, {x: x})", 30)
	costly := s.define("Doubling", "\n    spec: {a: string}\n    status: {size: \"${size("+doubling+")}\"}")
	s.awaitCause(costly, "Inactive", "too costly to check")
	s.awaitReady(s.define("BesideDoubling", "\n    spec: {a: string}"))
}
