package propagation

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
	"github.com/flyball-io/flyball/internal/federation/stages"
)

const reasonHalted = "RolloutHalted"

// staging is what stages make of a plan.
type staging struct {
	// state is zero for an object that is not staged.
	state stages.State
	// waiting says, for each member that is not to get the object's present content yet, what it waits for.
	waiting map[string]string
}

// halt returns why the rollout has halted, or "". The staging may be nil.
func (st *staging) halt() string {
	if st == nil || st.state.Phase != stages.Halted {
		return ""
	}
	return st.state.Message
}

// awaited returns what the member waits for, or "". The staging may be nil.
func (st *staging) awaited(member string) string {
	if st == nil {
		return ""
	}
	return st.waiting[member]
}

// stage decides which members may have the object's present content, and gives the others their earlier copy. It
// reports false if it must first see the members.
func (s *hubSync) stage(ctx context.Context, rules placement.Rules, next *plan, copies map[string]*kinds.Object) (decided bool, _ error) {
	next.staging = &staging{waiting: map[string]string{}}
	old, begun := s.storedStages()
	leaders := s.snapshot.leadersOf(s.kind, s.obj)
	leaders = append(leaders, s.replacedLeaders(old)...)
	if !kinds.Staged(s.kind.name) || (rules.Staging == nil && len(leaders) == 0) {
		return true, nil
	}
	base := s.kind.Copy(s.obj, next.record)
	content := stages.ContentOf(base)
	state := old
	if !begun {
		if wait := s.awaitHolders(); wait > 0 {
			s.wakeAfter(wait)
			return false, nil
		}
		state = s.beginStages(content, copies)
	}
	var revisionOf func(member string) stages.Revision
	if len(leaders) > 0 {
		revisionOf = s.follow(next.staging, stages.Follower{Key: followerKey(s.key), State: state, Leaders: leaders}, content, copies)
	} else {
		revisionOf = s.lead(next.staging, rules.Staging, state, content, copies)
	}
	// A first version is stored after its salt, or each attempt would leave one behind. Writing the state wakes the key.
	if begun {
		if err := s.keepVersion(ctx, old, next.staging.state, content); err != nil {
			return false, err
		}
	}
	return true, s.renderRevisions(ctx, rules, next, base, revisionOf, copies)
}

// awaitHolders returns how long the watch of a member that has a copy may still be starting.
func (s *hubSync) awaitHolders() (wait time.Duration) {
	for _, name := range s.oldRecord.Holders() {
		wait = max(wait, s.observed[name].startingUntil.Sub(s.now))
	}
	return wait
}

// beginStages returns the first state. An edit may have come together with the stages, and must not slip past them.
func (s *hubSync) beginStages(content stages.Content, copies map[string]*kinds.Object) stages.State {
	salt := rand.Text()
	version := content.Version(salt)
	for name, want := range copies {
		if have := s.observed[name].copy; have != nil && kinds.SpecDigest(have) != kinds.SpecDigest(want) {
			version = stages.Unknown
		}
	}
	return stages.Begin(salt, version, s.uses(stages.State{}))
}

// lead advances the object's own rollout, and returns which revision each member is to hold.
func (s *hubSync) lead(st *staging, policy *placement.Staging, state stages.State, content stages.Content, copies map[string]*kinds.Object) func(string) stages.Revision {
	members := slices.Sorted(maps.Keys(copies))
	// The state is read by other processes, so its times are on the hub's clock.
	now := s.env.Timers.ToServer(s.now).Truncate(time.Second).UTC()
	state, wait := state.Register(stages.Present{
		Version: content.Version(state.Salt), Uses: s.uses(state), Members: members, Now: now,
		Restarts: s.kind.Serves() && s.obj.GetAnnotations()[v1alpha1.RollOnChangeAnnotation] != "false",
	})
	s.wakeAfter(wait)
	in := stages.Situation{
		Deadline: policy.Deadline, Observed: map[string]stages.Observed{}, Suspended: kinds.Bool(s.obj, "spec", "paused"), Now: now,
		Due: func(began time.Time, wait time.Duration) time.Time {
			// The stored time was rounded down.
			return s.env.Timers.ToServer(s.env.Timers.Deadline(s.env.Timers.FromServer(began.Add(time.Second)), wait, reprobeGrace))
		},
	}
	var clusters []placement.Cluster
	for _, name := range members {
		clusters = append(clusters, s.observed[name].Cluster)
		in.Observed[name] = s.observeTarget(name, state, now)
	}
	in.Stages, in.Layout = policy.Stages(clusters), policy.Layout()
	state, wait = state.Advance(in)
	s.wakeAfter(wait)
	st.state = state
	for i, stage := range in.Stages {
		for _, name := range stage.Members {
			if state.Of(name).Number != state.Target().Number {
				st.waiting[name] = fmt.Sprintf("waits in stage %d", i+1)
			}
		}
	}
	if state.Phase == stages.Halted {
		s.warn(reasonHalted, "revision %d goes no further: %s", state.Target().Number, state.Message)
	}
	return state.Of
}

// observeTarget says how the member stands with the newest revision. now is on the hub's clock.
func (s *hubSync) observeTarget(member string, state stages.State, now time.Time) stages.Observed {
	seen, d := s.observed[member], s.deliveries.get(s.key, member)
	refusal := refusalOf(seen.err, d.err)
	switch {
	case !seen.Ready:
		return stages.Observed{Unreachable: true}
	case (seen.err != nil && refusal == "") || s.followerConnecting(member, state.Target()):
		return stages.Observed{Unseen: true}
	case markOf(seen.copy) != state.Target().Mark():
		o := stages.Observed{Lacks: "does not have the revision"}
		if s.obj.GetKind() == "DaemonSet" && seen.copy != nil {
			o.Wanted = s.kind.Pods(seen.copy).Wanted // The revision may itself take its pods away.
		}
		ofTarget := d.desired != nil && markOf(d.desired.copy) == state.Target().Mark()
		if refusal == "" || !ofTarget {
			return o
		}
		if left := d.queued.Add(reportDelay).Sub(s.now); left > 0 {
			s.wakeAfter(left) // A webhook may merely be restarting.
			return o
		}
		o.Failure, o.FailedAt = "refuses the revision: "+refusal, now
		return o
	}
	pods := s.kind.Pods(seen.copy)
	o := stages.Observed{Available: pods.Available, Wanted: pods.Wanted}
	switch lacking := s.lackingFollower(member, state, state.Target()); {
	case lacking != "":
		o.Lacks = "does not have the revision's " + lacking
	case !s.kind.Serves() && kinds.Unready(seen.copy):
		o.Lacks = "is not ready"
	case s.kind.Serves() && (!kinds.Updated(seen.copy) || (!pods.Observed && !state.Members[member].Up)):
		o.Lacks = "has not replaced its pods"
	}
	if since := kinds.StalledSince(seen.copy); !since.IsZero() && pods.Observed && !s.oldRecord.Members[member].Waits {
		o.Failure, o.FailedAt = "has passed the Deployment's progress deadline", since
	}
	return o
}

// markOf returns which version a copy has. The copy may be nil.
func markOf(c *kinds.Object) string {
	return kinds.Text(c, "metadata", "annotations", kinds.VersionAnnotation)
}

// renderRevisions replaces each copy with that of the member's revision. Where that cannot be made, or must wait for a
// follower, the member's copy is only scaled.
func (s *hubSync) renderRevisions(ctx context.Context, rules placement.Rules, next *plan, base *kinds.Object, revisionOf func(string) stages.Revision, copies map[string]*kinds.Object) error {
	state := next.staging.state
	marker := kinds.Marker{Hub: s.obj, HubID: s.hubID}
	bases := map[string]*kinds.Object{}
	for _, name := range slices.Sorted(maps.Keys(copies)) {
		r, seen := revisionOf(name), s.observed[name]
		if bases[r.Mark()] == nil {
			content, err := s.contentOf(ctx, state, r.Version, base)
			if err != nil {
				return err
			}
			if content != nil {
				bases[r.Mark()] = content.Into(base, r)
			}
		}
		var c *kinds.Object
		if earlier := bases[r.Mark()]; earlier != nil {
			c, _ = s.renderFor(name, earlier, rules, *next, &marker) // An override may not fit an earlier version.
		}
		// New pods must not start with the old settings.
		early := markOf(seen.copy) != r.Mark() && s.lackingFollower(name, state, r) != ""
		switch absent := seen.err == nil && seen.copy == nil; {
		case c != nil && (absent || !early):
			copies[name] = c
		case !absent:
			next.untouched[name] = s.scaleOnly(name, *next, copies[name])
			delete(copies, name)
			if c != nil && next.staging.waiting[name] == "" {
				next.staging.waiting[name] = "waits for " + s.lackingFollower(name, state, r)
			}
		}
	}
	return nil
}

// scaleOnly returns the change that gives a member's copy the replicas that want has, or nil.
func (s *hubSync) scaleOnly(member string, next plan, want *kinds.Object) func(*kinds.Object) {
	scaled := next.scaled.Has(member) && kinds.Int(s.observed[member].copy, "spec", "replicas") > 0
	if !s.kind.Serves() || s.obj.GetKind() == "DaemonSet" || scaled {
		return nil
	}
	return replicasSetTo(kinds.Int(want, "spec", "replicas"))
}
