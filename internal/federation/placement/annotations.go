package placement

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
)

// SelectorAnnotation is Federation v1's cluster selector.
const SelectorAnnotation = "federation.alpha.kubernetes.io/cluster-selector"

// preferenceAnnotations are Federation v1's replica preferences, by kind.
var preferenceAnnotations = map[string]string{
	"Deployment": "federation.kubernetes.io/deployment-preferences",
	"ReplicaSet": "federation.kubernetes.io/replica-set-preferences",
	"Job":        "federation.kubernetes.io/job-preferences",
}

var operators = map[string]selection.Operator{
	"=": selection.Equals, "==": selection.DoubleEquals, "!=": selection.NotEquals,
	"in": selection.In, "In": selection.In, "notin": selection.NotIn, "NotIn": selection.NotIn,
	"exists": selection.Exists, "Exists": selection.Exists, "!": selection.DoesNotExist, "DoesNotExist": selection.DoesNotExist,
	"gt": selection.GreaterThan, "Gt": selection.GreaterThan, ">": selection.GreaterThan,
	"lt": selection.LessThan, "Lt": selection.LessThan, "<": selection.LessThan,
}

// decode matches field names in any case, as v1 did, and refuses one that it does not know.
func decode[T any](text string, into *T) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("not the JSON expected: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("text follows the JSON")
	}
	return nil
}

func parseSelector(text string) (labels.Selector, error) {
	var terms []struct {
		Key      string   `json:"key"`
		Operator string   `json:"operator"`
		Values   []string `json:"values"`
	}
	if err := decode(text, &terms); err != nil {
		return nil, err
	}
	selector := labels.NewSelector()
	for i, term := range terms {
		operator, ok := operators[term.Operator]
		if !ok {
			return nil, fmt.Errorf("[%d].operator: %q is not one of =, !=, in, notin, exists, !, gt and lt", i, term.Operator)
		}
		requirement, err := labels.NewRequirement(term.Key, operator, term.Values)
		if err != nil {
			return nil, fmt.Errorf("[%d].%w", i, err)
		}
		selector = selector.Add(*requirement)
	}
	return selector, nil
}

func parsePreferences(text string) (shares map[string]Share, rebalance bool, _ error) {
	var preferences struct {
		Rebalance bool `json:"rebalance"`
		Clusters  map[string]struct {
			MinReplicas int32  `json:"minReplicas"`
			MaxReplicas *int32 `json:"maxReplicas"`
			Weight      int32  `json:"weight"`
		} `json:"clusters"`
	}
	if err := decode(text, &preferences); err != nil {
		return nil, false, err
	}
	if len(preferences.Clusters) == 0 {
		return nil, false, errors.New(`clusters: names none; {"*":{"weight":1}} shares evenly`)
	}
	shares = map[string]Share{}
	for _, name := range slices.Sorted(maps.Keys(preferences.Clusters)) {
		p := preferences.Clusters[name]
		s := Share{Min: int64(p.MinReplicas), Max: int64(ptr.Deref(p.MaxReplicas, Unbounded)), Weight: int64(p.Weight)}
		switch {
		case s.Weight < 0:
			return nil, false, fmt.Errorf("clusters[%s].weight: must not be negative", name)
		case s.Min < 0:
			return nil, false, fmt.Errorf("clusters[%s].minReplicas: must not be negative", name)
		case s.Max < s.Min:
			return nil, false, fmt.Errorf("clusters[%s].maxReplicas: must not be less than minReplicas", name)
		}
		shares[name] = s
	}
	return shares, preferences.Rebalance, nil
}
