package propagation

import (
	"context"
	"maps"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

func (s *hubSync) history(state stages.State) stages.History {
	return stages.History{Client: s.env.Client, Of: s.obj, Salt: state.Salt}
}

// keepVersion sees that the object's present content is stored, if the state names it.
func (s *hubSync) keepVersion(ctx context.Context, old, state stages.State, content stages.Content) error {
	version := content.Version(state.Salt)
	if !state.Stored(version) {
		return nil
	}
	if old.Stored(version) {
		if stored, err := s.loadVersion(ctx, state, version); stored != nil || err != nil {
			return err
		}
	}
	if err := s.history(state).Save(ctx, content); err != nil {
		return err
	}
	s.deliveries.ifTracked(s.key, func(object *objectDeliveries) { object.versions[version] = content })
	return nil
}

// contentOf returns a version's content, or nil if that is not kept. base has the present one.
func (s *hubSync) contentOf(ctx context.Context, state stages.State, version string, base *kinds.Object) (stages.Content, error) {
	if present := stages.ContentOf(base); present.Version(state.Salt) == version {
		return present, nil
	}
	if !state.Stored(version) {
		return nil, nil
	}
	return s.loadVersion(ctx, state, version)
}

// loadVersion reads each version once.
func (s *hubSync) loadVersion(ctx context.Context, state stages.State, version string) (stages.Content, error) {
	var content stages.Content
	var known bool
	s.deliveries.ifTracked(s.key, func(object *objectDeliveries) { content, known = object.versions[version] })
	if known {
		return content, nil
	}
	content, err := s.history(state).Load(ctx, version)
	if err == nil {
		s.deliveries.ifTracked(s.key, func(object *objectDeliveries) { object.versions[version] = content })
	}
	return content, err
}

// dropVersions deletes those that the old state names and the new one does not. Any that it misses go with their owner.
func (s *hubSync) dropVersions(ctx context.Context, old, state stages.State) error {
	for _, r := range old.Revisions {
		if !old.Stored(r.Version) || state.Stored(r.Version) {
			continue
		}
		if err := s.history(old).Drop(ctx, r.Version); err != nil {
			return err
		}
	}
	if len(old.Revisions) > 0 {
		s.deliveries.ifTracked(s.key, func(object *objectDeliveries) {
			maps.DeleteFunc(object.versions, func(version string, _ stages.Content) bool { return !state.Stored(version) })
		})
	}
	return nil
}
