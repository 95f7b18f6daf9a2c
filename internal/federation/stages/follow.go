package stages

import (
	"cmp"
	"slices"
)

// Leader is a staged workload that uses a follower, or whose earlier revisions do.
type Leader struct {
	// Name is as "deployments.apps/web".
	Name string
	State
	// Uses means that its spec uses the follower, though its State may not say so yet.
	Uses bool
}

// Follower is an object that has leaders.
type Follower struct {
	// Key is as "secrets/NAME".
	Key string
	State
	Leaders []Leader
}

// Needs reports whether the leader's target, or a revision that a member holds, uses the follower.
func (l Leader) Needs(key string) bool {
	return l.Uses || slices.ContainsFunc(l.Revisions, func(r Revision) bool {
		_, named := r.Uses[key]
		return named && l.Live(r)
	})
}

// version returns the follower's version for some revision of each leader, and the leader that holds it back, if one does.
func (f Follower) version(of func(Leader) Revision) (version, heldBy string) {
	for _, l := range f.Leaders {
		_, registered := l.Target().Uses[f.Key]
		version, named := of(l).Uses[f.Key]
		if !named && (registered || !l.Uses) {
			continue
		}
		if version = cmp.Or(version, f.StableRevision().Version); version != f.Target().Version {
			return version, l.Name
		}
	}
	return f.Target().Version, ""
}

// VersionOf returns the version that the member is to hold, and the leader that keeps it from the newest, if one does.
func (f Follower) VersionOf(member string) (version, heldBy string) {
	return f.version(func(l Leader) Revision { return l.Of(member) })
}

// HeldBack reports whether the stages of a leader, other than the named one, keep the version from the member.
// One that has yet to notice the version does not count, since it may go back at once.
func (f Follower) HeldBack(version, member, except string) bool {
	return slices.ContainsFunc(f.Leaders, func(l Leader) bool {
		held, named := l.Of(member).Uses[f.Key]
		return l.Name != except && l.Target().Uses[f.Key] == version && named && held != version
	})
}

// recentVersions are kept even if no leader names them, since one may be about to.
const recentVersions = 3

// Register returns the follower with the version as its target.
func (f Follower) Register(version string) Follower {
	old := f.clone()
	f.State = State{Salt: old.Salt, Revisions: old.Revisions, Stable: old.Stable}
	if target := old.Target(); target.Version != version {
		f.Revisions = append(f.Revisions, Revision{Number: target.Number + 1, Version: version})
	}
	stable, _ := f.version(Leader.StableRevision)
	for _, r := range f.Revisions {
		if r.Version == stable {
			f.Stable = r.Number
		}
	}
	var kept []Revision
	for i, r := range f.Revisions {
		repeated := slices.ContainsFunc(f.Revisions[i+1:], func(later Revision) bool { return later.Version == r.Version })
		wanted := f.named(r.Version) || i >= len(f.Revisions)-recentVersions
		if r.Number == f.Stable || (wanted && !repeated) {
			r.Good = r.Number == f.Stable && r.Version != Unknown
			kept = append(kept, r)
		}
	}
	f.Revisions = kept
	for _, l := range f.Leaders {
		f.Follows = append(f.Follows, l.Name)
	}
	return f
}

// named reports whether a revision of some leader names the version.
func (f Follower) named(version string) bool {
	return slices.ContainsFunc(f.Leaders, func(l Leader) bool {
		return slices.ContainsFunc(l.Revisions, func(r Revision) bool { return r.Uses[f.Key] == version })
	})
}
