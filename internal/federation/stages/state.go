package stages

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Unknown is the version of what the members held when the stages began, if the hub no longer had that.
const Unknown = "unknown"

// Phase is where a rollout stands.
type Phase string

// The phases.
const (
	Complete           Phase = "Complete"
	Progressing        Phase = "Progressing"
	Soaking            Phase = "Soaking"
	WaitingForApproval Phase = "WaitingForApproval"
	Paused             Phase = "Paused"
	Halted             Phase = "Halted"
)

// State is all that is stored about an object's rollouts. Later releases must read it as it is.
type State struct {
	// Salt keeps a Secret's content from being guessed from the version that its leader names.
	Salt string `json:"salt"`
	// Revisions are oldest first. The last is the target.
	Revisions []Revision `json:"revisions"`
	// Stable is the revision of each member that Members lacks.
	Stable int64 `json:"stable"`
	// Follows names the object's leaders, as "deployments.apps/NAME". If there are any, the rest is empty.
	Follows []string `json:"follows,omitempty"`

	Members map[string]Member `json:"members,omitempty"`
	// Layout is that of the stages which Progress counts.
	Layout string `json:"layout,omitempty"`
	// Paused outlasts the revision.
	Paused bool `json:"paused,omitempty"`
	Undo   Undo `json:"undo,omitzero"`
	Progress
}

// Progress starts afresh with each revision.
type Progress struct {
	Phase   Phase  `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
	// Stage counts from 0. Approved is how many stages, from the first, need no further approval.
	Stage    int `json:"stage,omitempty"`
	Approved int `json:"approved,omitempty"`
	// Culprit is the member that has halted the rollout.
	Culprit   string    `json:"culprit,omitempty"`
	SoakSince time.Time `json:"soakSince,omitzero"`
	// Interruptions counts the soaks of this stage that were cut short.
	Interruptions int `json:"interruptions,omitempty"`
	// Tried is the first member of this stage that was seen with the revision and with replicas. UnprovenSince, unless zero,
	// is since when no member that can be reached has had any.
	Tried         string    `json:"tried,omitempty"`
	UnprovenSince time.Time `json:"unprovenSince,omitzero"`
}

// Revision is what a member holds of an object and its followers.
type Revision struct {
	Number  int64  `json:"number"`
	Version string `json:"version"`
	// Uses has each follower's version, by "secrets/NAME". One that is empty stands for the follower's stable version.
	Uses map[string]string `json:"uses,omitempty"`
	// Restart, in the pod template, has the pods replaced when only their settings have changed.
	Restart string `json:"restart,omitempty"`
	// Good means that it has been the stable revision.
	Good bool `json:"good,omitempty"`
}

// Mark is the value of kinds.VersionAnnotation on the revision's copies.
func (r Revision) Mark() string {
	if r.Restart == "" {
		return r.Version
	}
	return r.Version + "/" + r.Restart
}

// Member is a member that a rollout has reached.
type Member struct {
	Revision int64 `json:"revision"`
	// Since is from when it has been waited for, or zero.
	Since time.Time `json:"since,omitzero"`
	// Up means that it has become available at the revision, with so many Pods.
	Up   bool  `json:"up,omitempty"`
	Pods int64 `json:"pods,omitempty"`
}

// Undo is a request that a good revision, once the objects have its content again, go to all members at once.
type Undo struct {
	Revision int64 `json:"revision"`
	// Noticed is when the controller first saw it.
	Noticed time.Time `json:"noticed,omitzero"`
}

// Read returns an object's state, and false if it has none that can be used.
func Read(obj metav1.Object) (State, bool) {
	var s State
	text, ok := obj.GetAnnotations()[kinds.StagesAnnotation]
	if !ok || json.Unmarshal([]byte(text), &s) != nil || s.Stage < 0 {
		return State{}, false
	}
	if _, ok := s.Revision(s.Stable); !ok {
		return State{}, false
	}
	return s, true
}

// String returns the annotation's value, which is empty for the zero State.
func (s State) String() string {
	if len(s.Revisions) == 0 {
		return ""
	}
	text, _ := json.Marshal(s) // Plain fields cannot fail to encode.
	return string(text)
}

func (s State) clone() State {
	s.Revisions = slices.Clone(s.Revisions)
	for i, r := range s.Revisions {
		s.Revisions[i].Uses = map[string]string{}
		maps.Copy(s.Revisions[i].Uses, r.Uses)
	}
	members := map[string]Member{}
	maps.Copy(members, s.Members)
	s.Members = members
	return s
}

// Target returns the newest revision.
func (s State) Target() Revision { return s.Revisions[len(s.Revisions)-1] }

// Revision finds one by its number.
func (s State) Revision(number int64) (Revision, bool) {
	if i := slices.IndexFunc(s.Revisions, func(r Revision) bool { return r.Number == number }); i >= 0 {
		return s.Revisions[i], true
	}
	return Revision{}, false
}

// StableRevision returns the revision of the members that no rollout has reached.
func (s State) StableRevision() Revision {
	r, _ := s.Revision(s.Stable)
	return r
}

// Of returns the revision that the member is to hold.
func (s State) Of(member string) Revision {
	if r, ok := s.Revision(s.Members[member].Revision); ok {
		return r
	}
	return s.StableRevision()
}

// Live reports whether the revision is the target, or some member is to hold it.
func (s State) Live(r Revision) bool {
	for _, m := range s.Members {
		if m.Revision == r.Number {
			return true
		}
	}
	return r.Number == s.Stable || r.Number == s.Target().Number
}

// Stored reports whether the content of the version is kept.
func (s State) Stored(version string) bool {
	return version != Unknown && slices.ContainsFunc(s.Revisions, func(r Revision) bool { return r.Version == version })
}

// Unfinished reports whether some member may still be without the target.
func (s State) Unfinished() bool { return s.Stable != s.Target().Number }

// UndoTarget returns the last good revision that is not the target.
func (s State) UndoTarget() (Revision, error) {
	if s.Unfinished() {
		return s.StableRevision(), nil
	}
	if len(s.Members) > 0 {
		return Revision{}, fmt.Errorf("it is going back already, as revision %d; --to-revision can name an earlier one", s.Stable)
	}
	for _, r := range slices.Backward(s.Revisions[:len(s.Revisions)-1]) {
		if r.Good {
			return r, nil
		}
	}
	return Revision{}, fmt.Errorf("no good revision is kept before revision %d", s.Stable)
}

// GoodWith returns the newest good revision that the target would equal if its followers had these versions.
func (s State) GoodWith(versions map[string]string) (Revision, bool) {
	want := s.clone().Target()
	for key, version := range versions {
		if _, used := want.Uses[key]; used {
			want.Uses[key] = version
		}
	}
	for _, r := range slices.Backward(s.Revisions) {
		if r.Good && r.sameContent(want) {
			return r, true
		}
	}
	return Revision{}, false
}

// Stopped reports whether Resumed would make a difference.
func (s State) Stopped() bool {
	return s.Paused || s.Phase == Halted || !s.UnprovenSince.IsZero()
}

// Resumed lifts a pause and a halt, and gives each member its whole time again.
func (s State) Resumed() State {
	s = s.clone()
	s.Paused = false
	if s.Phase != Halted && s.Phase != Paused && s.UnprovenSince.IsZero() {
		return s
	}
	s.Progress = Progress{Phase: Progressing, Message: "resumed", Stage: s.Stage, Approved: s.Approved}
	for name, m := range s.Members {
		m.Since = time.Time{}
		s.Members[name] = m
	}
	return s
}
