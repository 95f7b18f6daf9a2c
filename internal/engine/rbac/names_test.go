package rbac

import (
	"slices"
	"testing"
)

func TestRulesKeepNamesWhole(t *testing.T) {
	names := []string{"a,b", "example.com/signer"}
	if rules := Rules([]Right{{Resource: "signers", Verbs: []string{"sign"}, Names: names}}); len(rules) != 1 || !slices.Equal(rules[0].ResourceNames, names) {
		t.Errorf("got %+v", rules)
	}
}
