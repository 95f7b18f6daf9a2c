package claim

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func processLease(name, identity string, r Record) *coordinationv1.Lease {
	record, _ := json.Marshal(r)
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: processPrefix + name, Annotations: map[string]string{recordAnnotation: string(record)}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &identity},
	}
}

func claimLease(controller, holders string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: claimPrefix + controller, Annotations: map[string]string{holdersAnnotation: holders}}}
}

func TestAssign(t *testing.T) {
	c := []string{"c"}
	ready := func(identity string, shards int) *coordinationv1.Lease {
		return processLease(identity, identity, Record{Shards: shards, Ready: c})
	}
	whole := func(identity string) *coordinationv1.Lease {
		return processLease(identity, identity, Record{Shards: 4, Ready: c, Singletons: c})
	}
	keyless := func(identity string, shards int) *coordinationv1.Lease {
		return processLease(identity, identity, Record{Shards: shards, Ready: c, Unable: map[string]string{"c": "no key"}})
	}
	partial := processLease("p", "p", Record{Ready: c, Partial: c})
	newer := processLease("n", "n", Record{Shards: 2, Ready: c, Started: time.Unix(99, 0)})
	rejoined := ready("z", 5)
	rejoined.Spec.AcquireTime = new(metav1.NowMicro())
	type leases = []*coordinationv1.Lease
	tests := []struct {
		name    string
		holders string
		members leases
		want    string
	}{
		{"a free claim goes to whoever asks", "", leases{ready("a", 1), ready("self", 1)}, "self"},
		{"the holder stays", "a", leases{ready("a", 1), ready("self", 1)}, "a"},
		{"a holder that is not ready is replaced", "gone", leases{ready("self", 1)}, "self"},
		{"one that is not ready itself takes nothing", "", leases{ready("a", 1)}, ""},
		{"nobody is ready", "a,b", nil, ","},
		{"a singleton has one range", "", leases{whole("self")}, "self"},
		{"one member that cannot divide it makes it a singleton", "old", leases{whole("old"), ready("self", 4)}, "old"},
		{"a newcomer gets its share", "a,a,a,a", leases{ready("a", 4), ready("b", 4)}, "a,a,b,b"},
		{"the member that started last sets the count, whoever joined last", "n,n", leases{rejoined, newer}, "n,z"},
		{"an identity on two Leases is one member", "a,,,", leases{ready("a", 4), processLease("copy", "a", Record{Shards: 4, Ready: c})}, "a,a,a,a"},
		{"an unable holder gives way", "a", leases{keyless("a", 1), ready("self", 1)}, "self"},
		{"an unable member gets no range", "a,a,b,b", leases{keyless("a", 4), ready("b", 4)}, "b,b,b,b"},
		{"an unable holder stays if no other is better", "a", leases{keyless("a", 1), keyless("self", 1)}, "a"},
		{"a partly able holder gives way", "p", leases{partial, ready("self", 1)}, "self"},
		{"partly able is better than unable", "self", leases{partial, keyless("self", 1)}, ""},
		{"a count past the limit is the limit", "", leases{ready("a", 1000)}, strings.Repeat(",a", MaxShards)[1:]},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := readSnapshot(append(tt.members, claimLease("c", tt.holders)), nil)
			if got := strings.Join(s.assign("c", "self", s.takers("c", nil)), ","); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAClaimIsNeverSeenBeforeItsHolder(t *testing.T) {
	r := &leaseWatch{byName: map[string]observation{}}
	listed := []*coordinationv1.Lease{claimLease("c", "newcomer"), processLease("0", "newcomer", Record{})}
	r.observe(nil, listed[0], func() []*coordinationv1.Lease { return listed })
	if s := r.latest(); s.soleHolder("c") != "newcomer" || !s.members.has("newcomer") {
		t.Errorf("the snapshot holds half of a list: %+v", s)
	}
}
