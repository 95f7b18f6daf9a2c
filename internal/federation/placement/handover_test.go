package placement

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
)

type (
	entries = map[string]Entry
	seen    = map[string]Running
)

func allAvailable(n int64) Running { return Running{Replicas: n, Available: n} }

func TestHandOver(t *testing.T) {
	leaving := Entry{Leaving: true}
	waiting := func(surplus int64) Entry { return Entry{Leaving: true, Surplus: surplus, Stays: AwaitsReplacement} }
	stuck := func(surplus int64) Entry { return Entry{Leaving: true, Surplus: surplus, Stays: NowhereToGo} }
	halves := entries{"a": {Replicas: 2}, "b": {Replicas: 2}}
	toB := entries{"a": leaving, "b": {Replicas: 4}}
	for _, tt := range []struct {
		name            string
		total, unplaced int64
		old, planned    entries
		running         seen
		// wantA is the entry of the member that gives replicas up.
		wantA Entry
	}{
		{name: "nothing goes before its replacement is available", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2), "b": {Replicas: 4, Available: 2}}, wantA: waiting(2)},
		{name: "replicas go one for one", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2), "b": {Replicas: 4, Available: 3}}, wantA: waiting(1)},
		{name: "the copy goes with the last", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2), "b": allAvailable(4)}, wantA: leaving},
		{name: "replicas that are not available need no replacement", total: 4, old: halves, planned: toB,
			running: seen{"a": {Replicas: 2, Available: 1}, "b": allAvailable(2)}, wantA: waiting(1)},
		{name: "a member that cannot be seen replaces nothing", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2)}, wantA: waiting(2)},
		{name: "nor does a status of an earlier spec", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2), "b": {Replicas: 4, Available: 4, Unobserved: true}}, wantA: waiting(2)},
		{name: "even in a member that has more than its share", total: 4, old: halves, planned: toB,
			running: seen{"a": allAvailable(2), "b": {Replicas: 5, Available: 5, Unobserved: true}}, wantA: waiting(2)},
		{name: "a member's own stale status does not hold it up", total: 4, old: halves, planned: halves,
			running: seen{"a": {Replicas: 3, Available: 4, Unobserved: true}, "b": allAvailable(2)}, wantA: Entry{Replicas: 2}},
		{name: "with nobody selected all stay, available or not", total: 4, unplaced: 4, old: halves, planned: entries{"a": leaving, "b": leaving},
			running: seen{"a": {Replicas: 2}, "b": allAvailable(2)}, wantA: stuck(2)},
		{name: "and so does a copy without replicas", total: 2, unplaced: 2, planned: entries{"a": leaving, "b": leaving},
			running: seen{"a": {}, "b": allAvailable(2)}, wantA: stuck(0)},
		{name: "what the others have no room for stays", total: 4, unplaced: 1, old: halves, planned: entries{"a": leaving, "b": {Replicas: 3}},
			running: seen{"a": allAvailable(2), "b": allAvailable(3)}, wantA: stuck(1)},
		{name: "a rollout gives up no more than it can spare", total: 6, old: entries{"a": {Replicas: 6}}, planned: entries{"a": leaving, "b": {Replicas: 6}},
			running: seen{"a": {Replicas: 6, Available: 5, Updating: true}, "b": {Replicas: 6, Available: 2}}, wantA: waiting(5)},
		{name: "which is nothing while it lacks some itself", total: 6, old: entries{"a": {Replicas: 6}}, planned: entries{"a": {Replicas: 5}, "b": {Replicas: 1}},
			running: seen{"a": {Replicas: 6, Available: 5, Updating: true}, "b": {Replicas: 1}}, wantA: Entry{Replicas: 5, Surplus: 1}},
		{name: "but it does not hold up the owner's scale-down", total: 5, old: entries{"a": {Replicas: 6}}, planned: entries{"a": {Replicas: 5}},
			running: seen{"a": {Replicas: 6, Available: 4, Updating: true}}, wantA: Entry{Replicas: 5}},
		{name: "a lost member's replicas count as stranded", total: 4, old: halves, planned: entries{"a": {Lost: true}, "b": {Replicas: 4}},
			running: seen{"b": {Replicas: 4, Available: 2}}, wantA: Entry{Lost: true, Surplus: 2}},
		{name: "until the first is replaced", total: 4, old: halves, planned: entries{"a": {Lost: true}, "b": {Replicas: 4}},
			running: seen{"b": {Replicas: 4, Available: 3}}, wantA: Entry{Lost: true}},
		{name: "a leaving copy that cannot be seen waits for all", total: 4, old: halves, planned: toB,
			running: seen{"b": {Replicas: 4, Available: 3}}, wantA: waiting(0)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			record := Record{Members: entries{}, Unplaced: tt.unplaced}
			for name, e := range tt.planned {
				record.Members[name] = e
			}
			record.HandOver(tt.total, Record{Members: tt.old}, tt.running)
			if diff := cmp.Diff(tt.wantA, record.Members["a"]); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatAWholeCopyAwaits(t *testing.T) {
	for _, tt := range []struct {
		name             string
		others           entries
		working          []string
		wantAll, wantAny Reason
	}{
		{name: "no other member", working: []string{"a"}, wantAll: NowhereToGo, wantAny: NowhereToGo},
		{name: "another that is leaving too", others: entries{"b": {Leaving: true}}, working: []string{"b"}, wantAll: NowhereToGo, wantAny: NowhereToGo},
		{name: "none at work", others: entries{"b": {}}, wantAll: AwaitsReplacement, wantAny: AwaitsReplacement},
		{name: "one of two at work", others: entries{"b": {}, "c": {}}, working: []string{"b"}, wantAll: AwaitsReplacement},
		{name: "a lost one is not waited for", others: entries{"b": {}, "c": {Lost: true}}, working: []string{"b"}},
		{name: "and replaces nothing", others: entries{"c": {Lost: true}}, wantAll: NowhereToGo, wantAny: AwaitsReplacement},
	} {
		t.Run(tt.name, func(t *testing.T) {
			record := Record{Members: entries{"a": {Leaving: true}}}
			for name, e := range tt.others {
				record.Members[name] = e
			}
			working := sets.New(tt.working...)
			if all, one := record.AwaitsAll(working), record.AwaitsAny(working); all != tt.wantAll || one != tt.wantAny {
				t.Errorf("got %q and %q, want %q and %q", all, one, tt.wantAll, tt.wantAny)
			}
		})
	}
}

func readyClusters(names ...string) (clusters []Cluster) {
	for _, name := range names {
		clusters = append(clusters, cluster(name, true, time.Hour))
	}
	return clusters
}

func TestSinglePodsOfANamespaceLandTogether(t *testing.T) {
	names := []string{"cart", "checkout", "front", "mail", "pay", "search"}
	home := func(rules Rules, w Workload) string {
		w.Total, w.Selection = 1, rules.Select(Situation{Clusters: readyClusters("a", "b", "c"), Old: w.Old})
		for member, e := range rules.Divided(w).Members {
			if e.Replicas == 1 {
				return member
			}
		}
		return ""
	}
	used := sets.New[string]()
	for _, namespace := range names {
		homes := sets.New[string]()
		for _, name := range names {
			w := Workload{Namespace: namespace, Name: name}
			homes.Insert(home(Rules{}, w), home(Rules{Rebalance: true}, w))
		}
		if len(homes) != 1 {
			t.Errorf("the pods of %s are in %v", namespace, sets.List(homes))
		}
		used = used.Union(homes)
	}
	if len(used) < 2 {
		t.Errorf("every namespace is in %v", sets.List(used))
	}

	// A record that was made by breaking ties by name moves nothing, even under rebalance.
	for _, name := range names {
		all := Rules{}.Select(Situation{Clusters: readyClusters("a", "b", "c")})
		stored, _ := Rules{}.Replicas("shop/"+name, 1, all, Record{}, nil)
		for _, rules := range []Rules{{}, {Rebalance: true}} {
			if got := home(rules, Workload{Namespace: "shop", Name: name, Old: Record{Members: stored}}); stored[got].Replicas != 1 {
				t.Errorf("%s moves from %v to %s under %+v", name, stored, got, rules)
			}
		}
	}
}

func TestFailOverKeepsToTheRecordedShares(t *testing.T) {
	old := Record{
		Members: entries{"a": {Replicas: 2}, "b": {Replicas: 2}, "c": {Replicas: 4}},
		Shares:  map[string]Share{"a": {Max: 3, Weight: 1}, "b": {Max: Unbounded, Weight: 1}, "c": {Max: Unbounded, Weight: 2}},
	}
	clusters := append(readyClusters("a", "b", "never-selected"), cluster("c", false, time.Hour))
	rules, selection := SelectRecorded(Situation{Clusters: clusters, Old: old, Now: now, Grace: time.Minute})
	got := rules.Divided(Workload{Total: 8, Selection: selection, Old: old, Running: seen{"a": allAvailable(2), "b": allAvailable(2)}})
	if diff := cmp.Diff(entries{"a": {Replicas: 3}, "b": {Replicas: 5}, "c": {Lost: true, Surplus: 4}}, got.Members); diff != "" {
		t.Error(diff)
	}
}

func TestAutoscaledReplicasMove(t *testing.T) {
	halves := Record{Members: entries{"a": {Replicas: 3}, "b": {Replicas: 3}}}
	both := seen{"a": allAvailable(3), "b": allAvailable(3)}
	for _, tt := range []struct {
		name      string
		listed    []string
		old       Record
		parts     entries
		running   seen
		want      entries
		wantTotal int64
	}{
		{name: "each member keeps what its autoscaler has set", old: halves, parts: entries{"a": {Min: 1, Replicas: 5}, "b": {Min: 1, Replicas: 5}},
			running: seen{"a": allAvailable(5), "b": allAvailable(1)}, want: entries{"a": {Replicas: 5}, "b": {Replicas: 1}}, wantTotal: 6},
		{name: "a leaving member's replicas are planned in the other", listed: []string{"b"}, old: halves, parts: entries{"b": {Min: 2, Replicas: 10}},
			running: both, want: entries{"a": {Leaving: true, Surplus: 3, Stays: AwaitsReplacement}, "b": {Replicas: 6}}, wantTotal: 6},
		{name: "they wait for the autoscaler to make room", listed: []string{"b"}, old: halves, parts: entries{"a": {Min: 1, Replicas: 5}, "b": {Min: 1, Replicas: 5}},
			running: both, want: entries{"a": {Leaving: true, Surplus: 3, Stays: AwaitsReplacement}, "b": {Replicas: 5}}, wantTotal: 6},
		{name: "with nobody selected they stay", listed: []string{}, old: halves, parts: entries{"a": {Leaving: true, Stays: NowhereToGo}},
			running: both, want: entries{"a": {Leaving: true, Surplus: 3, Stays: NowhereToGo}, "b": {Leaving: true, Surplus: 3, Stays: NowhereToGo}}, wantTotal: 6},
		{name: "an adopted workload keeps what is above its part", parts: entries{"a": {Min: 1, Replicas: 5}, "b": {Min: 1, Replicas: 5}},
			running: seen{"a": allAvailable(8), "b": {}}, want: entries{"a": {Replicas: 5, Surplus: 3}, "b": {Replicas: 3}}, wantTotal: 8},
	} {
		t.Run(tt.name, func(t *testing.T) {
			selection := Rules{listed: tt.listed}.Select(Situation{Clusters: readyClusters("a", "b"), Old: tt.old})
			got := Autoscaler{Record: Record{Members: tt.parts}, Max: 10}.Divided(Workload{Selection: selection, Old: tt.old, Running: tt.running})
			if diff := cmp.Diff(tt.want, got.Record.Members); diff != "" || got.Total != tt.wantTotal {
				t.Errorf("the total is %d, want %d\n%s", got.Total, tt.wantTotal, diff)
			}
		})
	}
}
