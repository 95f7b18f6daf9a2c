// Package drain is `flyball drain`, which taints a member and follows its work to the others. The controller moves
// the work. The command reads only the hub, where each object's record says what the member still has.
package drain

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/inventory"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// State is how an object stands in a drain.
type State string

// The states.
const (
	// Moves means that the copy goes without anybody's help.
	Moves State = "moves"
	// Stays means that the copy is meant to remain.
	Stays State = "stays"
	// Stuck means that the copy should go and cannot.
	Stuck State = "stuck"
)

// Item is an object that has a copy in the member.
type Item struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	Why       string `json:"why"`

	// followsPods marks a copy that remains for as long as some pods do.
	followsPods bool
}

// Report is what a member still has.
type Report struct {
	Member string `json:"member"`
	Items  []Item `json:"items"`
	// Unread are the kinds that could not be listed. None of them is federated by default.
	Unread []string `json:"unread,omitempty"`
}

func (r Report) count(state State) (n int) {
	for _, item := range r.Items {
		if item.State == state {
			n++
		}
	}
	return n
}

// placed is an object of the hub that has a record.
type placed struct {
	inventory.Object
	record placement.Record
}

// hubState is what an assessment depends on.
type hubState struct {
	clusters   []*v1alpha1.Cluster
	policies   []*v1alpha1.PlacementPolicy
	objects    []placed
	namespaces map[string]metav1.Object
}

// assess says what becomes of each copy in the member under the taint, whether or not that has been set.
func (h hubState) assess(name string) []Item {
	a := assessment{hubState: h, member: name, needed: sets.New[string]()}
	for _, c := range h.clusters {
		cluster := placement.Cluster{Name: c.Name, Region: c.Status.Region, Labels: c.Labels, Taints: c.Spec.Taints, Ready: member.Ready(c)}
		if c.Name == name {
			cluster.Taints = withTaint(c.Spec.Taints)
			a.ready = cluster.Ready
		}
		a.tainted = append(a.tainted, cluster)
	}
	var present []placed
	for _, obj := range h.objects {
		// A member's namespace is never removed, so it is not worth a line.
		if _, recorded := obj.record.Members[name]; recorded && obj.Resource.String() != kinds.Namespaces {
			present = append(present, obj)
			for _, need := range obj.record.Needs {
				a.needed.Insert(obj.GetNamespace() + "/" + need)
			}
		}
	}
	items := []Item{}
	for _, obj := range present {
		item := a.item(obj)
		item.Resource, item.Namespace, item.Name = obj.Resource.String(), obj.GetNamespace(), obj.GetName()
		items = append(items, item)
	}
	keepWithPods(items)
	slices.SortFunc(items, func(a, b Item) int {
		return slices.Compare([]string{a.Namespace, a.Resource, a.Name}, []string{b.Namespace, b.Resource, b.Name})
	})
	return items
}

// keepWithPods stops the wait for copies that may be needed by pods which will not go.
func keepWithPods(items []Item) {
	remaining := sets.New[string]()
	for _, item := range items {
		if item.State != Moves && item.Why != jobEnded && kinds.For(item.Resource).HasPods() {
			remaining.Insert(item.Namespace, "")
		}
	}
	for i, item := range items {
		if item.followsPods && remaining.Has(item.Namespace) {
			items[i].State, items[i].Why = Stays, "pods that remain may need it"
		}
	}
}

type assessment struct {
	hubState
	member string
	ready  bool
	// tainted are the members, with the taint set.
	tainted []placement.Cluster
	// needed has the dependencies of the member's workloads, as "NAMESPACE/secrets/NAME".
	needed sets.Set[string]
}

const (
	jobEnded   = "its part has ended"
	nowhere    = "it has nowhere to go"
	holdsData  = "it holds data"
	neededHere = "it goes after the pods that may need it"
)

func (a assessment) item(obj placed) Item {
	entry := obj.record.Members[a.member]
	item := a.recorded(entry, obj.record)
	if !entry.Leaving {
		item = a.expected(obj)
	}
	switch {
	case kinds.RevisionsOf(obj).Held != "":
		return Item{State: Stuck, Why: "it is held, since a copy is newer than it; see `flyball prune`"}
	case a.detached(obj):
		return Item{State: Stuck, Why: "its namespace has lost the label " + v1alpha1.FederateLabel + ", so no change reaches the members"}
	case item.State == Moves && a.releaseDetached(obj):
		return Item{State: Stuck, Why: "the namespace of its Helm release is gone or has lost its label; delete it, or label it " + v1alpha1.FederateLabel + "=true"}
	case item.State == Moves && !a.ready && (entry.Leaving || !item.followsPods):
		return Item{State: Stuck, Why: "the member is not ready, and the copy is removed only when it is"}
	}
	return item
}

// detached reports whether the object is of a shared hub, in a namespace that is not enabled. Only there does an
// object of a federated kind have the label.
func (a assessment) detached(obj placed) bool {
	shared := obj.GetLabels()[kinds.HeldLabel] != "" && obj.Resource.String() != kinds.ServiceAccounts
	return shared && obj.GetNamespace() != "" && !v1alpha1.Enabled(a.home(obj))
}

// releaseDetached reports whether a cluster-scoped object was opted in by a Namespace that is no longer enabled.
func (a assessment) releaseDetached(obj placed) bool {
	followed := obj.GetNamespace() == "" && obj.GetLabels()[kinds.HeldLabel] == v1alpha1.FederateAll && v1alpha1.FollowsNamespace(obj)
	return followed && obj.GetDeletionTimestamp() == nil && !v1alpha1.Enabled(a.home(obj))
}

// recorded words the entry of a member that is leaving.
func (a assessment) recorded(entry placement.Entry, record placement.Record) Item {
	switch entry.Stays {
	case "":
		return Item{State: Moves, Why: "it is being removed"}
	case placement.NowhereToGo:
		return Item{State: Stuck, Why: nowhere}
	case placement.HoldsData:
		return Item{State: Stays, Why: holdsData}
	case placement.InUse:
		return Item{State: Moves, Why: neededHere, followsPods: true}
	}
	why := "it waits for its replacement in " + strings.Join(record.Holders(), ", ")
	if entry.Surplus > 0 {
		why += fmt.Sprintf(", with %d left here", entry.Surplus)
	}
	return Item{State: Moves, Why: why}
}

// expected says what the controller will make of an object for which the member is still selected.
func (a assessment) expected(obj placed) Item {
	k := kinds.For(obj.Resource.String())
	switch {
	case obj.GetDeletionTimestamp() != nil:
		return Item{State: Moves, Why: "it is being deleted"}
	case k.Division == kinds.Parts && obj.record.Members[a.member].Ended != "":
		return Item{State: Stays, Why: jobEnded}
	case k.Division == kinds.Parts:
		return Item{State: Moves, Why: "a Job cannot move, so its part runs to its end"}
	case a.needed.Has(obj.GetNamespace() + "/" + obj.Resource.String() + "/" + obj.GetName()):
		return Item{State: Moves, Why: neededHere, followsPods: true}
	}
	rules, err := a.rules(obj)
	if err != nil {
		return Item{State: Stuck, Why: err.Error()}
	}
	var others []string
	var room int64
	for _, target := range rules.Select(placement.Situation{Clusters: a.tainted, Old: obj.record}).Targets {
		switch {
		case target.Name == a.member:
			return Item{State: Stays, Why: "its policy tolerates the taint"}
		case !target.Ready:
		case target.Closed:
			room += obj.record.Members[target.Name].Replicas
			others = append(others, target.Name)
		default:
			room += target.Max
			others = append(others, target.Name)
		}
	}
	short := min(totalReplicas(obj.record)-room, obj.record.Members[a.member].Replicas)
	switch {
	case k.HoldsData() && !rules.DeleteData:
		return Item{State: Stays, Why: holdsData}
	case len(others) == 0:
		return Item{State: Stuck, Why: nowhere}
	case k.Division == kinds.Replicas && !obj.record.Each && short > 0:
		return Item{State: Stuck, Why: fmt.Sprintf("no other member has room for %d of its replicas", short)}
	}
	if rules.Picking() {
		return Item{State: Moves, Why: "it is to be left to the members that are picked", followsPods: !k.Workload()}
	}
	return Item{State: Moves, Why: "it is to be left to " + strings.Join(others, ", "), followsPods: !k.Workload()}
}

func totalReplicas(record placement.Record) int64 {
	total := record.Unplaced
	for _, e := range record.Members {
		total += e.Replicas
	}
	return total
}

// home returns the Namespace that the object belongs to, or nil.
func (a assessment) home(obj placed) metav1.Object {
	return a.namespaces[kinds.Home(obj, func(name string) metav1.Object { return a.namespaces[name] })]
}

// rules returns the object's rules. If they pick, they have a substitute for the member, where there is one.
func (a assessment) rules(obj placed) (placement.Rules, error) {
	find := placement.Policies(func(namespace, name string) *v1alpha1.PlacementPolicy {
		i := slices.IndexFunc(a.policies, func(p *v1alpha1.PlacementPolicy) bool { return p.Namespace == namespace && p.Name == name })
		if i < 0 {
			return nil
		}
		return a.policies[i]
	})
	rules, err := find.Resolve(obj.Resource.Kind, obj, a.home(obj))
	if err != nil {
		return rules, err
	}
	missing, open := rules.Vacancies(a.tainted)
	return rules.WithPicks(rules.Picks().With(missing, open, nil, "")), nil
}
