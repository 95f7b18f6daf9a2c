package propagation

import (
	"fmt"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func (s *hubSync) rules(inItself bool) (placement.Rules, error) {
	if !inItself {
		return placement.Rules{Nowhere: true}, nil
	}
	var policy *v1alpha1.PlacementPolicy
	annotations := s.obj.GetAnnotations()
	if name, named := annotations[v1alpha1.PolicyAnnotation]; named {
		namespace := policyNamespace(s.key.Namespace)
		policy, _ = s.policies.Get(namespace, name)
		if policy == nil {
			return placement.Rules{}, fmt.Errorf("annotation %s: there is no PlacementPolicy %q in the namespace %s", v1alpha1.PolicyAnnotation, name, namespace)
		}
	}
	rules, err := placement.Parse(s.kind.resource.Kind, annotations, policy)
	// An object that tolerates a taint needs its namespace there.
	rules.IgnoreTaints = s.kind.name == kinds.Namespaces
	return rules, err
}
