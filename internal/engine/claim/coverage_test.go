package claim

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestFindMissing(t *testing.T) {
	assumed := map[string]Duties{"ns/lease": {Controllers: []string{"gc", "signer"}}}
	exact := map[string]Duties{"ns/lease": {Controllers: []string{"gc"}, Exact: true}}
	names := strings.Fields
	collector, signer := Record{Duties: assumed, Ready: names("gc")}, Record{Ready: names("signer")}
	keyless := Record{Ready: names("signer"), Unable: map[string]string{"signer": "no key"}}
	absent, unable := []Missing{{Controller: "signer"}}, []Missing{{Controller: "signer", Fault: "no key"}}
	tests := []struct {
		name    string
		members map[string]Record
		// holders is the signer's claim.
		holders string
		want    []Missing
	}{
		{"a lone collector", map[string]Record{"a": collector}, "gone", absent},
		{"two slices make a whole", map[string]Record{"a": collector, "b": signer}, "b", nil},
		{"a standby is about to take over", map[string]Record{"a": collector, "b": signer}, "gone", nil},
		{"waiting for the Lease", map[string]Record{"a": {Duties: assumed, Waiting: names("gc signer")}}, "", nil},
		{"an API that is not served", map[string]Record{"a": collector, "b": {Waiting: names("signer"), Dormant: names("signer")}}, "", nil},
		{"unwanted by any member", map[string]Record{"a": collector, "b": {Unwanted: names("signer")}}, "", nil},
		{"a command line outranks the defaults", map[string]Record{"a": collector, "b": {Duties: exact}}, "", nil},
		{"every replica is unable", map[string]Record{"a": collector, "b": keyless, "c": keyless}, "b", unable},
		{"an unable holder is about to give way", map[string]Record{"a": collector, "b": keyless, "c": signer}, "b", nil},
		{"only a standby is unable", map[string]Record{"a": collector, "b": keyless, "c": signer}, "c,c", nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			leases := []*coordinationv1.Lease{claimLease("signer", tt.holders)}
			for identity, r := range tt.members {
				leases = append(leases, processLease(identity, identity, r))
			}
			if diff := cmp.Diff(map[string][]Missing{"ns/lease": tt.want}, FindMissing(leases)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestUnheld(t *testing.T) {
	s := readSnapshot([]*coordinationv1.Lease{
		processLease("a", "a", Record{Ready: []string{"held", "divided"}, Waiting: []string{"unready"}, Unwanted: []string{"retired"}}),
		claimLease("held", "a"), claimLease("divided", "a,gone,"), claimLease("unready", "a"), claimLease("elsewhere", "gone"), claimLease("retired", "gone"),
	}, nil)
	if diff := cmp.Diff(map[string]int{"held": 0, "divided": 2, "unready": 1, "elsewhere": 1}, s.unheld(func(string) incumbentState { return incumbentAbsent })); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
