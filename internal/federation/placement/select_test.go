package placement

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func cluster(name string, ready bool, age time.Duration, taints ...v1alpha1.Taint) Cluster {
	return Cluster{Name: name, Ready: ready, Since: now.Add(-age), Taints: taints, Labels: labels.Set{"env": name, "tier": "2"}}
}

func (s Selection) String() string {
	var words []string
	for _, target := range s.Targets {
		words = append(words, target.Name+map[bool]string{true: ":closed"}[target.Closed && !target.Lost]+map[bool]string{true: ":lost"}[target.Lost])
	}
	for _, name := range s.Leaving {
		words = append(words, name+":leaving")
	}
	if s.Wait > 0 {
		words = append(words, s.Wait.String())
	}
	return strings.Join(words, " ")
}

func TestSelect(t *testing.T) {
	both := Record{Members: map[string]Entry{"a": {}, "b": {}}}
	up := cluster("a", true, time.Hour)
	noSchedule, noExecute := v1alpha1.Taint{Key: "k", Effect: v1alpha1.NoSchedule}, v1alpha1.Taint{Key: "k", Value: "v", Effect: v1alpha1.NoExecute}
	for _, tt := range []struct {
		name     string
		rules    Rules
		clusters []Cluster
		old      Record
		want     string
	}{
		{name: "an unreachable member is not added", clusters: []Cluster{up, cluster("b", false, 0)}, want: "a"},
		{name: "nor taken away", clusters: []Cluster{up, cluster("b", false, 20*time.Second)}, old: both, want: "a b:closed 40s"},
		{name: "it is lost after the grace period", clusters: []Cluster{up, cluster("b", false, time.Minute)}, old: both, want: "a b:lost"},
		{name: "but not if all are unreachable", clusters: []Cluster{cluster("a", false, time.Hour), cluster("b", false, time.Hour)}, old: both, want: "a:closed b:closed"},
		{name: "nor as soon as the first returns", clusters: []Cluster{cluster("a", true, time.Second), cluster("b", false, time.Hour)}, old: both, want: "a b:closed 59s"},
		{name: "nor if no other could take its share", clusters: []Cluster{cluster("a", true, time.Hour, noSchedule), cluster("b", false, time.Hour)}, old: both, want: "a:closed b:closed"},
		{name: "NoSchedule keeps a new object out", clusters: []Cluster{up, cluster("b", true, 0, noSchedule)}, want: "a"},
		{name: "NoExecute moves it away", clusters: []Cluster{up, cluster("b", true, 0, noExecute)}, old: both, want: "a b:leaving"},
		{name: "unless tolerated", rules: Rules{tolerations: []v1alpha1.Toleration{{Key: "k"}}}, clusters: []Cluster{cluster("b", true, 0, noExecute)}, want: "b"},
		{name: "by the right value", rules: Rules{tolerations: []v1alpha1.Toleration{{Key: "k", Value: "w"}}}, clusters: []Cluster{cluster("b", true, 0, noExecute)}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := tt.rules.Select(Situation{Clusters: tt.clusters, Old: tt.old, Now: now, Grace: time.Minute}).String(); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestFailOverAndReturn(t *testing.T) {
	clusters := []Cluster{cluster("a", true, time.Hour), cluster("b", true, time.Hour), cluster("c", true, time.Hour)}
	var record Record
	step := func(total int64, running map[string]Running, want string) {
		t.Helper()
		record.Members, _ = Rules{}.Replicas("default/web", total, Rules{}.Select(Situation{Clusters: clusters, Old: record, Now: now, Grace: time.Minute}), record, running)
		if got := fmt.Sprint(record.Members["a"].Replicas, record.Members["b"].Replicas, record.Members["c"].Replicas); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	step(10, nil, "4 3 3")
	clusters[1] = cluster("b", false, time.Second)
	step(10, nil, "4 3 3")
	step(12, nil, "5 3 4")
	clusters[1] = cluster("b", false, time.Minute)
	step(12, nil, "6 0 6")
	clusters[1] = cluster("b", true, 0)
	step(12, nil, "6 0 6")
	step(12, map[string]Running{"b": {Replicas: 3}}, "4 3 5")
}

func TestSelectorOperators(t *testing.T) {
	for terms, want := range map[string]string{
		``: "a b",
		`{"KEY":"env","Operator":"==","values":["a"]}`:                             "a",
		`{"key":"none","operator":"!=","values":["a"]}`:                            "a b",
		`{"key":"env","operator":"NotIn","values":["a"]}`:                          "b",
		`{"key":"env","operator":"exists"},{"key":"none","operator":"!"}`:          "a b",
		`{"key":"tier","operator":">","values":["1"]}`:                             "a b",
		`{"key":"tier","operator":"lt","values":["2"]}`:                            "",
		`{"key":"env","operator":"in","values":["a"]},{"key":"x","operator":"!"} `: "a",
	} {
		rules, err := Parse("Secret", map[string]string{SelectorAnnotation: "[" + terms + "]\r\n"}, nil)
		if got := rules.Select(Situation{Clusters: []Cluster{cluster("a", true, 0), cluster("b", true, 0)}}).String(); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", terms, got, err, want)
		}
	}
}

func TestParseNamesTheField(t *testing.T) {
	preferences := preferenceAnnotations["Deployment"]
	for _, tt := range []struct{ key, value, want string }{
		{SelectorAnnotation, `env=prod`, "not the JSON expected"},
		{SelectorAnnotation, `[] []`, "text follows"},
		{SelectorAnnotation, `[{"key":"env","operator":"in"}]`, "[0].values"},
		{SelectorAnnotation, `[{"key":"a b","operator":"exists"}]`, "[0].key"},
		{preferences, `{"rebalance":true}`, "clusters: names none"},
		{preferences, `{"clusters":{"a":{"wieght":1}}}`, "wieght"},
		{preferences, `{"clusters":{"a":{"weight":99999999999}}}`, "weight"},
		{preferences, `{"clusters":{"a":{"minReplicas":3,"maxReplicas":2}}}`, "clusters[a].maxReplicas"},
	} {
		if _, err := Parse("Deployment", map[string]string{tt.key: tt.value}, nil); err == nil || !strings.Contains(err.Error(), tt.key) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.value, err, tt.want)
		}
	}
}

// The text is what a release has stored, and must stay readable.
func TestStoredRecord(t *testing.T) {
	const stored = `{"members":{"a":{"replicas":4,"lost":true,"leaving":true,"min":1,"traded":"2030-01-01T00:00:00Z","completions":6,"ended":"Complete","succeeded":6,"failed":1}},` +
		`"unplaced":2,"needs":["secrets/s"],"parallelism":4,"given":{"nodePort=30001":true}}`
	record, err := ReadRecord(map[string]string{RecordAnnotation: stored})
	if diff := cmp.Diff(stored, record.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
