package placement

import (
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

const anyMember = "*"

// Rules are what an object's annotations and its policy ask for. The zero value picks every untainted member, evenly.
type Rules struct {
	Rebalance, Spread, Dependencies bool
	// Each gives every member a whole copy. EachByName says that a policy asks for that, rather than a default.
	Each, EachByName bool
	// DeleteData lets claims, volumes and CRDs leave a member like anything else.
	DeleteData bool
	// IgnoreTaints tolerates every taint.
	IgnoreTaints bool
	// Nowhere picks no member.
	Nowhere bool
	// Account, unless empty, is the ServiceAccount as which a Namespace's contents are written.
	Account string
	// Staging is nil if edits reach all members at once.
	Staging *Staging

	mode v1alpha1.ReplicaMode
	// pick, unless 0, is how many of the selected members are taken, in the order of history.
	pick    int
	history Picks
	// bound, unless nil, are the rules of the object's Namespace, which it can only narrow.
	bound     *Rules
	selectors []labels.Selector
	// listed, unless nil, are the only members picked.
	listed      []string
	shares      map[string]Share
	tolerations []v1alpha1.Toleration
	overrides   []override
}

type override struct {
	field    string
	clusters []string
	selector labels.Selector
	patch    []v1alpha1.PatchOperation
}

// Parse reads the rules for an object of the kind. policy may be nil. An error names the field at fault.
func Parse(kind string, annotations map[string]string, policy *v1alpha1.PlacementPolicy) (Rules, error) {
	var r Rules
	if policy != nil {
		if err := r.addPolicy(kind, policy); err != nil {
			return Rules{}, err
		}
	}
	if text, ok := annotations[SelectorAnnotation]; ok {
		selector, err := parseSelector(text)
		if err != nil {
			return Rules{}, fmt.Errorf("annotation %s: %w", SelectorAnnotation, err)
		}
		r.selectors = append(r.selectors, selector)
	}
	if text, ok := annotations[preferenceAnnotations[kind]]; ok {
		var err error
		if r.shares, r.Rebalance, err = parsePreferences(text); err != nil {
			return Rules{}, fmt.Errorf("annotation %s: %w", preferenceAnnotations[kind], err)
		}
	}
	return r, nil
}

func (r *Rules) addPolicy(kind string, policy *v1alpha1.PlacementPolicy) error {
	spec := policy.Spec
	prefix := "PlacementPolicy " + policy.Name + ": spec"
	r.pick = int(spec.Pick)
	r.Account = spec.ServiceAccountName
	r.mode = spec.Replicas
	r.Each = spec.Replicas == v1alpha1.Each
	r.EachByName = r.Each
	r.DeleteData = spec.DeleteData
	r.Rebalance = spec.Rebalance
	r.Spread = spec.SpreadOverRegions
	r.Dependencies = spec.IncludeDependencies
	r.tolerations = spec.Tolerations
	selector, err := selectorOrAll(spec.ClusterSelector)
	if err != nil {
		return fmt.Errorf("%s.clusterSelector: %w", prefix, err)
	}
	r.selectors = append(r.selectors, selector)
	if r.Staging, err = parseStaging(prefix+".rollout", spec.Rollout); err != nil {
		return err
	}
	if len(spec.Clusters) > 0 {
		r.shares = map[string]Share{}
	}
	for _, c := range spec.Clusters {
		r.listed = append(r.listed, c.Name)
		r.shares[c.Name] = Share{Min: int64(c.MinReplicas), Max: int64(ptr.Deref(c.MaxReplicas, Unbounded)), Weight: int64(ptr.Deref(c.Weight, 1))}
	}
	for i, o := range spec.Overrides {
		field := fmt.Sprintf("%s.overrides[%d]", prefix, i)
		if selector, err = selectorOrAll(o.ClusterSelector); err != nil {
			return fmt.Errorf("%s.clusterSelector: %w", field, err)
		}
		if j := slices.IndexFunc(o.Patch, func(p v1alpha1.PatchOperation) bool { return p.Op != "remove" && p.Value == nil }); j >= 0 {
			return fmt.Errorf("%s.patch[%d].value: is needed to %s", field, j, o.Patch[j].Op)
		}
		if o.Kind == "" || o.Kind == kind {
			r.overrides = append(r.overrides, override{field: field, clusters: o.Clusters, selector: selector, patch: o.Patch})
		}
	}
	return nil
}

func selectorOrAll(s *metav1.LabelSelector) (labels.Selector, error) {
	if s == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(s)
}

// Overrides reports whether any override applies to the member.
func (r Rules) Overrides(cluster Cluster) bool {
	return slices.ContainsFunc(r.overrides, func(o override) bool { return o.matches(cluster) })
}

func (o override) matches(cluster Cluster) bool {
	return (len(o.clusters) == 0 || slices.Contains(o.clusters, cluster.Name)) && o.selector.Matches(cluster.Labels)
}

// Override applies the member's overrides to the JSON of a copy.
func (r Rules) Override(cluster Cluster, document []byte) ([]byte, error) {
	for _, o := range r.overrides {
		if !o.matches(cluster) {
			continue
		}
		for i := range o.patch {
			step, _ := json.Marshal(o.patch[i : i+1]) // It was read from JSON.
			patch, err := jsonpatch.DecodePatch(step)
			if err == nil {
				document, err = patch.Apply(document)
			}
			if err != nil {
				return nil, fmt.Errorf("%s.patch[%d]: %w", o.field, i, err)
			}
		}
	}
	return document, nil
}
