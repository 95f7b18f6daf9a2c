package stages

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	// goodRevisions is how many are kept, beside those that members hold.
	goodRevisions = 5
	// undoPatience is how long an undo has to edit all of its objects. What they have meanwhile is no revision.
	undoPatience = 30 * time.Second
)

// Use is what a leader sees of a follower. Both versions are empty until that has a State.
type Use struct{ Current, Stable string }

// Present is what an object and its followers have now.
type Present struct {
	Version string
	// Uses are by "secrets/NAME".
	Uses map[string]Use
	// Restarts means that a change of a ConfigMap or a Secret replaces the pods.
	Restarts bool
	// Members are those that are to hold a copy.
	Members []string
	Now     time.Time
}

// Begin returns the state of an object whose members hold the version, which may be Unknown.
func Begin(salt, version string, uses map[string]Use) State {
	first := Revision{Number: 1, Version: version, Uses: map[string]string{}, Good: version != Unknown}
	for key, use := range uses {
		first.Uses[key] = use.Stable
	}
	return State{Salt: salt, Revisions: []Revision{first}, Stable: 1, Progress: Progress{Phase: Complete}}
}

func isService(key string) bool { return strings.HasPrefix(key, kinds.Services+"/") }

// Register returns the state with a target that is what the objects have now. wait, unless zero, is for how long that
// is put off by an undo that is under way.
func (s State) Register(now Present) (_ State, wait time.Duration) {
	s = s.clone()
	s.Follows = nil
	s.amend(now.Uses)
	previous := s.Target()
	next := Revision{Number: previous.Number + 1, Version: now.Version, Uses: map[string]string{}, Restart: previous.Restart}
	settingsChanged := false
	for key, use := range now.Uses {
		was := previous.Uses[key]
		next.Uses[key] = cmp.Or(use.Current, was)
		settingsChanged = settingsChanged || (was != "" && was != next.Uses[key] && !isService(key))
	}
	undone, undoing := s.Revision(s.Undo.Revision)
	if undoing && s.Undo.Noticed.IsZero() {
		s.Undo.Noticed = now.Now
	}
	switch wait = s.Undo.Noticed.Add(undoPatience).Sub(now.Now); {
	case undoing && undone.Good && undone.sameContent(next):
		s.goBack(undone, now.Members)
	case undoing && wait > 0:
		return s, wait
	case previous.sameContent(next):
	case s.StableRevision().sameContent(next):
		s.goBack(s.StableRevision(), now.Members)
	default:
		if settingsChanged && now.Restarts {
			next.Restart = digest(s.Salt, next.Uses)
		}
		s.Revisions = append(s.Revisions, next)
		s.Progress = Progress{Phase: Progressing}
	}
	s.Undo = Undo{}
	s.prune()
	return s, 0
}

func (r Revision) sameContent(other Revision) bool {
	return r.Version == other.Version && maps.Equal(r.Uses, other.Uses)
}

// amend fills in the followers that have got a State since, and keeps up with the Services that come and go. Neither
// changes what a member holds.
func (s *State) amend(uses map[string]Use) {
	for _, r := range s.Revisions {
		for key, use := range uses {
			if version, named := r.Uses[key]; version == "" && (named || isService(key)) {
				r.Uses[key] = use.Stable
			}
		}
		maps.DeleteFunc(r.Uses, func(key, _ string) bool {
			_, used := uses[key]
			return isService(key) && !used
		})
	}
}

// goBack issues a good revision again, for all members at once. What it replaces is good no longer.
func (s *State) goBack(to Revision, members []string) {
	number := s.Target().Number + 1
	s.Revisions = slices.DeleteFunc(s.Revisions, func(r Revision) bool { return r.Number == to.Number || r.Number == s.Stable })
	to.Number = number
	s.Revisions = append(s.Revisions, to)
	s.Stable = number
	s.Progress = Progress{Phase: Progressing}
	clear(s.Members)
	for _, name := range members {
		s.Members[name] = Member{Revision: number}
	}
}

// prune drops the revisions that no member holds and that nobody could go back to.
func (s *State) prune() {
	var kept []Revision
	good := 0
	for _, r := range slices.Backward(s.Revisions) {
		if r.Good {
			good++
		}
		if s.Live(r) || (r.Good && good <= goodRevisions) {
			kept = append(kept, r)
		}
	}
	slices.Reverse(kept)
	s.Revisions = kept
}
