package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// resolve returns the rules of a Deployment. Each spec is the inside of a YAML map, or "" for no policy.
func resolve(t *testing.T, label, ofNamespace, own string, picks Picks) (Rules, error) {
	t.Helper()
	policies := map[string]*v1alpha1.PlacementPolicy{}
	naming := func(namespace, spec string) map[string]string {
		if spec == "" {
			return map[string]string{}
		}
		if spec != "missing" {
			policies[namespace] = &v1alpha1.PlacementPolicy{}
			if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &policies[namespace].Spec); err != nil {
				t.Fatal(err)
			}
		}
		return map[string]string{v1alpha1.PolicyAnnotation: "p"}
	}
	ns := &metav1.ObjectMeta{Name: "app", Labels: map[string]string{v1alpha1.FederateLabel: label}, Annotations: naming("flyball-system", ofNamespace)}
	ns.Annotations[PicksAnnotation] = picks.String()
	find := Policies(func(namespace, _ string) *v1alpha1.PlacementPolicy { return policies[namespace] })
	return find.Resolve("Deployment", &metav1.ObjectMeta{Namespace: "app", Annotations: naming("app", own)}, ns)
}

func TestTheNamespaceIsDefaultAndBound(t *testing.T) {
	gpu := v1alpha1.Taint{Key: "gpu", Effect: v1alpha1.NoExecute}
	clusters := []Cluster{cluster("a", true, time.Hour), cluster("b", true, time.Hour), cluster("c", true, time.Hour, gpu)}
	const inA, inB, tolerant = "clusters: [{name: a}]", "clusters: [{name: b}]", "tolerations: [{key: gpu}]"
	for _, tt := range []struct{ name, label, namespace, own, want string }{
		{"the default", "true", inA, "", "a"},
		{"narrowed", "true", "rebalance: true", inB, "b"},
		{"not widened", "true", inA, "clusters: [{name: a}, {name: b}]", "a"},
		{"not left", "true", inA, inB, ""},
		{"a toleration does not widen it", "true", "rebalance: true", tolerant, "a b"},
		{"a toleration is inherited", "true", tolerant, "rebalance: true", "a b c"},
		{"without a policy it bounds nothing", "true", "", tolerant, "a b c"},
		{"limits are capped", "true", "clusters: [{name: a, maxReplicas: 2}]", "clusters: [{name: a, minReplicas: 5}]", "a 2..2"},
		{"all means whole copies", "all", "", "", "a b each"},
		{"unless the Namespace divides", "all", "replicas: Divide", inA, "a"},
		{"or the object does", "all", "replicas: Each", "replicas: Divide", "a b"},
		{"Each by name is inherited", "true", "replicas: Each", inA, "a each byName"},
		{"deleteData is the default", "true", "deleteData: true", "", "a b deleteData"},
		{"but an object's policy must ask for it", "true", "deleteData: true", inA, "a"},
		{"a Namespace's missing policy allows nothing", "true", "missing", inA, `the Namespace app: annotation flyball.io/placement-policy: there is no PlacementPolicy "p" in the namespace flyball-system`},
		{"an object cannot choose its account", "true", "", "serviceAccountName: admin", "PlacementPolicy : spec.serviceAccountName: only a Namespace's policy can set it"},
	} {
		r, err := resolve(t, tt.label, tt.namespace, tt.own, Picks{})
		got := r.Select(Situation{Clusters: clusters}).String()
		if s := r.share("a"); s.Min > 0 {
			got += fmt.Sprintf(" %d..%d", s.Min, s.Max)
		}
		for _, flag := range []struct {
			set  bool
			word string
		}{{r.Each, " each"}, {r.EachByName, " byName"}, {r.DeleteData, " deleteData"}} {
			if flag.set {
				got += flag.word
			}
		}
		if err != nil {
			got = err.Error()
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestAnObjectCannotUndoTheNamespacesOverride(t *testing.T) {
	setting := func(value string) string { return "overrides: [{patch: [{op: add, path: /k, value: " + value + "}]}]" }
	r, err := resolve(t, "true", setting("namespace"), setting("own"), Picks{})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := r.Override(Cluster{}, []byte("{}")); string(got) != `{"k":"namespace"}` {
		t.Errorf("got %s, %v", got, err)
	}
}

// settle picks as the controller does, until nothing changes.
func settle(r Rules, clusters []Cluster, free map[string]Free) Rules {
	for {
		picks, _ := r.Picks().Following(clusters, now, time.Minute)
		n, open := r.WithPicks(picks).Vacancies(clusters)
		if picks = picks.With(n, open, free, "app"); picks.String() == r.Picks().String() {
			return r
		}
		r = r.WithPicks(picks)
	}
}

func TestPick(t *testing.T) {
	free := map[string]Free{"a": {1000, 9000}, "b": {8000, 8000}, "c": {5000, 5000}}
	up := func(name string, taints ...v1alpha1.Taint) Cluster { return cluster(name, true, time.Hour, taints...) }
	drain, cordon := v1alpha1.Taint{Effect: v1alpha1.NoExecute}, v1alpha1.Taint{Effect: v1alpha1.NoSchedule}
	all := []Cluster{up("a"), up("b"), up("c")}
	for _, tt := range []struct {
		name, namespace, own, order, lost string
		clusters                          []Cluster
		want                              string
	}{
		{name: "by the scarcer resource", namespace: "pick: 2", clusters: all, want: "b c"},
		{name: "an object's policy picks too", own: "pick: 1", clusters: all, want: "b"},
		{name: "within the Namespace's picks", namespace: "pick: 2", own: "pick: 1, clusters: [{name: a}, {name: c}]", clusters: all, want: "c"},
		{name: "picks stay put", namespace: "pick: 1", order: "a", clusters: all, want: "a"},
		{name: "a closed member is not picked", namespace: "pick: 1", clusters: []Cluster{up("a"), up("b", cordon), cluster("c", false, 0)}, want: "a"},
		{name: "but stays picked", namespace: "pick: 1", order: "b", clusters: []Cluster{up("a"), up("b", cordon)}, want: "b"},
		{name: "a drained one is replaced", namespace: "pick: 1", order: "b", clusters: []Cluster{up("a"), up("b", drain), up("c")}, want: "c"},
		{name: "and comes back", namespace: "pick: 1", order: "b c", clusters: all, want: "b"},
		{name: "an unready one is waited for", namespace: "pick: 1", order: "b", clusters: []Cluster{up("a"), cluster("b", false, time.Second)}, want: "b"},
		{name: "a lost one keeps its copies", namespace: "pick: 1", order: "b", clusters: []Cluster{up("a"), cluster("b", false, time.Hour)}, want: "a b"},
		{name: "and stays lost for a new holder", namespace: "pick: 1", order: "b a", lost: "b", clusters: []Cluster{up("a"), cluster("b", false, 0)}, want: "a b"},
		{name: "until it returns", namespace: "pick: 1", order: "b a", lost: "b", clusters: all, want: "b"},
		{name: "none is lost as all come back one by one", namespace: "pick: 1", order: "b", clusters: []Cluster{cluster("a", true, 0), cluster("b", false, time.Hour)}, want: "b"},
		{name: "an unjoined one is replaced", namespace: "pick: 1", order: "gone", clusters: all, want: "b"},
		{name: "more than there are", namespace: "pick: 9", clusters: all, want: "a b c"},
	} {
		r, err := resolve(t, "all", tt.namespace, tt.own, Picks{Order: strings.Fields(tt.order), Lost: strings.Fields(tt.lost)})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(sets.List(settle(r, tt.clusters, free).Members(tt.clusters)), " "); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestCapacityAndNewMembersMoveNoPick(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := 1 + random.IntN(3)
		r, err := resolve(t, "all", fmt.Sprint("pick: ", n), "", Picks{})
		if err != nil {
			t.Fatal(err)
		}
		var clusters []Cluster
		var before sets.Set[string]
		for i := range 8 {
			clusters = slices.Insert(clusters, random.IntN(i+1), cluster(fmt.Sprint("m", i), true, time.Hour))
			free := map[string]Free{}
			for _, c := range clusters {
				free[c.Name] = Free{random.Int64N(100), random.Int64N(100)}
			}
			r = settle(r, clusters, free)
			picked := r.Members(clusters)
			if !picked.IsSuperset(before) || len(picked) != min(n, len(clusters)) {
				t.Fatalf("seed %d: pick %d went from %v to %v", seed, n, sets.List(before), sets.List(picked))
			}
			before = picked
		}
	}
}
