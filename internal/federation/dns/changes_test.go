package dns

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/federation/dns/batch"
)

func TestChangesAreRanked(t *testing.T) {
	type members = []memberAddresses
	eu, us := at("eu", "a", "192.0.2.1"), at("us", "b", "192.0.2.2")
	euDown, usDown := at("eu", "a", ""), at("us", "b", "")
	for _, tt := range []struct {
		name          string
		before, after members
		want          map[string]int
	}{
		{"settled", members{eu, us}, members{eu, us}, map[string]int{}},
		{"a new Service", nil, members{eu}, map[string]int{"P": globalAddition, "P.eu": regionAddition, "P.a.eu": zoneAddition}},
		{"a member fails", members{eu, us}, members{euDown, us}, map[string]int{"P": globalWithdrawal, "P.eu": regionWithdrawal, "P.a.eu": zoneWithdrawal}},
		{"a member recovers", members{euDown, us}, members{eu, us}, map[string]int{"P": globalAddition, "P.eu": regionAddition, "P.a.eu": zoneAddition}},
		{"one takes over from another", members{eu, usDown}, members{euDown, us},
			map[string]int{"P": globalWithdrawal, "P.eu": regionWithdrawal, "P.a.eu": zoneWithdrawal, "P.us": regionAddition, "P.b.us": zoneAddition}},
		{"an address changes family", members{at("", "", "192.0.2.1")}, members{at("", "", "2001:db8::1")}, map[string]int{"P": globalWithdrawal}},
		{"a deleted Service's CNAMEs", members{euDown}, nil, map[string]int{"P.eu": regionWithdrawal, "P.a.eu": zoneWithdrawal}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			target, cache := &target{layout: example, owner: me}, mirrorOf(t)
			changesFor := func(members members) []batch.Change {
				desired, _ := target.plan(web, members)
				held, unknown := cache.of(web)
				changes, _ := target.changes(web, desired, held, unknown)
				return changes
			}
			for _, change := range changesFor(tt.before) {
				cache.noteApplied(change.Steps)
			}
			got := map[string]int{}
			for _, change := range changesFor(tt.after) {
				got[short.Replace(change.Name)] = change.Rank
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("ranks (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnUnknownNameIsNotChanged(t *testing.T) {
	target := &target{layout: example, owner: me}
	desired, _ := target.plan(web, []memberAddresses{at("eu", "", "192.0.2.1")})
	changes, _ := target.changes(web, desired, nil, []string{global})
	i := slices.IndexFunc(changes, func(change batch.Change) bool { return change.Name == global })
	if len(changes) != 2 || i < 0 || len(changes[i].Steps) > 0 || len(changes[1-i].Steps) == 0 {
		t.Errorf("got %+v", changes)
	}
}
