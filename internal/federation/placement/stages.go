package placement

import (
	"fmt"
	"hash/fnv"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// defaultProgressDeadline is a Deployment's.
const defaultProgressDeadline = 10 * time.Minute

// Staging is a policy's rollout.
type Staging struct {
	Deadline time.Duration

	// stages end with one for the members that no other selects.
	stages    []Stage
	selectors []labels.Selector
}

// Stage is some members that get a revision together.
type Stage struct {
	Members []string
	// Approval is needed before it begins, and Soak follows its becoming available.
	Approval bool
	Soak     time.Duration
	// MaxConcurrent, unless 0, is how many members may be changing at once.
	MaxConcurrent int
}

func parseStaging(field string, rollout *v1alpha1.Rollout) (*Staging, error) {
	if rollout == nil {
		return nil, nil
	}
	s := &Staging{Deadline: defaultProgressDeadline}
	if rollout.ProgressDeadline != nil {
		s.Deadline = rollout.ProgressDeadline.Duration
	}
	for i, stage := range rollout.Stages {
		selector, err := selectorOrAll(stage.ClusterSelector)
		if err != nil {
			return nil, fmt.Errorf("%s.stages[%d].clusterSelector: %w", field, i, err)
		}
		parsed := Stage{Approval: stage.Approval, MaxConcurrent: int(rollout.MaxConcurrent)}
		if stage.Soak != nil {
			parsed.Soak = stage.Soak.Duration
		}
		if stage.MaxConcurrent > 0 {
			parsed.MaxConcurrent = int(stage.MaxConcurrent)
		}
		s.stages = append(s.stages, parsed)
		s.selectors = append(s.selectors, selector)
	}
	s.stages = append(s.stages, Stage{MaxConcurrent: int(rollout.MaxConcurrent)})
	s.selectors = append(s.selectors, labels.Everything())
	return s, nil
}

// Layout identifies the stages' order, selectors and approvals.
func (s *Staging) Layout() string {
	sum := fnv.New32a()
	for i, stage := range s.stages {
		fmt.Fprintln(sum, s.selectors[i], stage.Approval)
	}
	return fmt.Sprintf("%x", sum.Sum32())
}

// Stages puts each member in the first stage that selects it. There is always one stage.
func (s *Staging) Stages(members []Cluster) []Stage {
	stages := append([]Stage(nil), s.stages...)
	for _, m := range members {
		for i, selector := range s.selectors {
			if selector.Matches(m.Labels) {
				stages[i].Members = append(stages[i].Members, m.Name)
				break
			}
		}
	}
	if rest := len(stages) - 1; rest > 0 && len(stages[rest].Members) == 0 {
		return stages[:rest]
	}
	return stages
}
