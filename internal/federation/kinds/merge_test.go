package kinds

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/jsonpath"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

func TestMergedStatus(t *testing.T) {
	const (
		two     = `{metadata: {generation: 2}, spec: {replicas: 2}}`
		ready   = `{spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2, currentRevision: r1, updateRevision: r1}}`
		counts  = `{.replicas} {.updatedReplicas} {.readyReplicas}`
		bound   = `{status: {phase: Bound}}`
		ranWell = `{status: {lastScheduleTime: "2020-01-02T00:00:00Z", lastSuccessfulTime: "2020-01-02T00:01:00Z"}}`
		success = `{.lastSuccessfulTime}`
	)
	for _, tt := range []struct {
		name, resource, hub, a, b string
		each, bLost, bIdle        bool
		path, want                string
	}{
		{name: "whole copies are not summed", resource: StatefulSets, hub: two, a: ready, b: ready, path: counts, want: "2 2 2"},
		{name: "a missing copy is not ready", resource: StatefulSets, hub: two, a: ready, path: counts, want: "0  "},
		{name: "a lost member is not waited for", resource: StatefulSets, hub: two, a: ready, bLost: true, path: counts, want: "2 2 2"},
		{
			name: "an override with more replicas is short of its own", resource: StatefulSets, hub: two, a: ready,
			b: `{spec: {replicas: 5}, status: {replicas: 5, updatedReplicas: 5, readyReplicas: 4}}`, path: counts, want: "2 2 1",
		},
		{
			name: "revisions differ while one member rolls", resource: StatefulSets, hub: two, a: ready,
			b: `{status: {currentRevision: r0, updateRevision: r1}}`, path: "{.currentRevision} {.updateRevision}", want: "r0 r1",
		},
		{
			name: "an old pod in one member shows", resource: "deployments.apps", each: true, hub: two, a: ready,
			b:    `{spec: {replicas: 2}, status: {replicas: 3, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}}`,
			path: counts + ` {.conditions[?(@.type=="Progressing")].reason}`, want: "3 2 2 ReplicaSetUpdated",
		},
		{
			name: "whole Deployments roll out", resource: "deployments.apps", each: true, hub: two, a: ready, b: ready,
			path: "{.observedGeneration} {.conditions[*].reason}", want: "2 MinimumReplicasAvailable NewReplicaSetAvailable",
		},
		{name: "a DaemonSet without a copy is unobserved", resource: "daemonsets.apps", hub: two, a: `{status: {observedGeneration: 1}}`, path: "{.observedGeneration}", want: "1"},
		{name: "a claim waits for each member", resource: Claims, hub: `{}`, a: bound, b: `{status: {}}`, path: "{.phase}", want: "Pending"},
		{name: "but not for one without pods", resource: Claims, hub: `{}`, a: bound, b: `{status: {}}`, bIdle: true, path: "{.phase}", want: "Bound"},
		{name: "a lost volume shows", resource: Claims, hub: `{}`, a: bound, b: `{status: {phase: Lost}}`, path: "{.phase}", want: "Lost"},
		{name: "a member that has not fired is passed over", resource: CronJobs, hub: `{}`, a: ranWell, b: `{status: {}}`, path: success, want: "2020-01-02T00:01:00Z"},
		{name: "one that has only failed shows", resource: CronJobs, hub: `{}`, a: ranWell, b: `{status: {lastScheduleTime: "2020-01-02T00:00:00Z"}}`, path: success},
		{
			name: "the tightest of whole budgets", resource: DisruptionBudgets, each: true, hub: two, a: `{status: {disruptionsAllowed: 2}}`,
			b: `{status: {disruptionsAllowed: 0}}`, path: "{.disruptionsAllowed} {.conditions[*].reason}", want: "0 InsufficientPods",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			m := Members{
				Hub: parse(t, tt.hub), Current: true, Copies: map[string]*Object{"a": parse(t, tt.a)},
				Record: placement.Record{Each: tt.each, Members: map[string]placement.Entry{"a": {}, "b": {Lost: tt.bLost}}},
			}
			if tt.b != "" {
				m.Copies["b"] = parse(t, tt.b)
			}
			if tt.bIdle {
				m.Idle = sets.New("b")
			}
			status, err := For(tt.resource).Merge(m)
			if err != nil {
				t.Fatal(err)
			}
			var got strings.Builder
			path := jsonpath.New("").AllowMissingKeys(true)
			if err := path.Parse(tt.path); err != nil {
				t.Fatal(err)
			}
			if err := path.Execute(&got, status); err != nil || got.String() != tt.want {
				t.Errorf("%s is %q (%v), want %q", tt.path, got.String(), err, tt.want)
			}
		})
	}
}

func TestHandedOver(t *testing.T) {
	const hub = `{spec: {concurrencyPolicy: Forbid}, status: {lastScheduleTime: "2020-01-02T00:00:00Z"}}`
	for text, want := range map[string]bool{
		`{spec: {suspend: true}, status: {lastScheduleTime: "2020-01-02T00:00:00Z"}}`: true,
		`{spec: {suspend: true}, status: {lastScheduleTime: "2020-01-03T00:00:00Z"}}`: false,
		`{spec: {suspend: true}, status: {active: [{name: j}]}}`:                      false,
		`{spec: {suspend: false}}`: false,
	} {
		if got := HandedOver(parse(t, hub), parse(t, text)); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestShareBudget(t *testing.T) {
	oneDown := parse(t, `{status: {expectedPods: 3, currentHealthy: 2}}`)
	for _, tt := range []struct {
		field string
		other *Object
		want  int64
	}{{"minAvailable", oneDown, 1}, {"minAvailable", nil, 3}, {"maxUnavailable", oneDown, 2}, {"maxUnavailable", nil, 0}} {
		c := parse(t, `{spec: {`+tt.field+`: 3}}`)
		ShareBudget(c, []*Object{tt.other})
		if got := Int(c, "spec", tt.field); got != tt.want {
			t.Errorf("%s of 3 beside %v is %d, want %d", tt.field, tt.other, got, tt.want)
		}
	}
}

func TestAClaimOfAnEarlierReleaseKeepsItsClass(t *testing.T) {
	claim := parse(t, `{spec: {storageClassName: fast, volumeName: v}}`)
	old := placement.Record{Members: map[string]placement.Entry{"a": {}}}
	record := placement.Record{Given: map[string]bool{}}
	for _, a := range For(Claims).Allocations(claim) {
		record.Given[a.Key], _ = a.Recorded(old)
	}
	if c := For(Claims).Copy(claim, record); Text(c, "spec", claimClass) != "fast" || Text(c, "spec", claimVolume) != "" {
		t.Errorf("the copy has %v", c.Object["spec"])
	}
}
