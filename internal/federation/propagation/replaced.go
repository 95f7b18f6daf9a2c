package propagation

import (
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

// `kubectl replace` drops all that flyball has put on an object, and with it which member holds which version. So the
// stages' state is also remembered, from each write of it until the object is released, and written again.

// rememberStages takes the zero State for an object that is not staged.
func (ds *deliveries) rememberStages(key loop.Key, state stages.State) {
	ds.ifTracked(key, func(object *objectDeliveries) { object.stages = state })
}

func (ds *deliveries) lastStages(key loop.Key) (state stages.State, staged bool) {
	ds.ifTracked(key, func(object *objectDeliveries) { state = object.stages })
	return state, len(state.Revisions) > 0
}

// storedStages returns the state of the sync's object, or the one that it had until it was replaced.
func (s *hubSync) storedStages() (stages.State, bool) {
	if kinds.Text(s.obj, "metadata", "annotations", kinds.StagesAnnotation) == "" && !handedBack(s.obj) {
		return s.deliveries.lastStages(s.key)
	}
	return stateOf(s.obj)
}

// replacedLeaders returns those of a follower's leaders that are without their state for the moment.
func (s *hubSync) replacedLeaders(follower stages.State) (leaders []stages.Leader) {
	for _, name := range follower.Follows {
		key := keyIn(s.key.Namespace, name)
		if kinds.Text(s.snapshot.kinds[key.Kind].get(key.Namespace, key.Name), "metadata", "annotations", kinds.StagesAnnotation) != "" {
			continue
		}
		if state, staged := s.deliveries.lastStages(key); staged {
			leaders = append(leaders, stages.Leader{Name: name, State: state})
			s.wakeAfter(reportDelay) // No event follows if it has opted out.
		}
	}
	return leaders
}
