package placement

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// RecordAnnotation holds a hub object's Record.
const RecordAnnotation = "flyball.io/placement"

// Record is all that federation stores about an object. It is written before the copies that it names,
// so it lists every member that may hold one. Later releases must read it as it is.
type Record struct {
	Members map[string]Entry `json:"members"`
	// Unplaced are the replicas that no member has room for.
	Unplaced int64 `json:"unplaced,omitempty"`
	// Refusals keep replicas from going back to members that have refused them.
	Refusals *Refusals `json:"refusals,omitempty"`
	// Each says that every member has a whole copy of a workload that could be divided.
	Each bool `json:"each,omitempty"`
	// Scheduled says that the hub starts a CronJob's runs, and that its copies are suspended.
	Scheduled bool `json:"scheduled,omitempty"`
	// Drained are the members that a taint took replicas from. Each takes its share again when it is next selected.
	Drained []string `json:"drained,omitempty"`
	// Shares are the members' weights and limits, unless the rules give none. Fail-over keeps to them while the rules cannot be read.
	Shares map[string]Share `json:"shares,omitempty"`
	// CommonTies says that a rebalanced workload breaks ties as the rest of its namespace does.
	CommonTies bool `json:"commonTies,omitempty"`
	// Needs names the dependencies that follow the object, as "secrets/NAME".
	Needs []string `json:"needs,omitempty"`
	// Parallelism is the Job's when it was planned, and nil until then.
	Parallelism *int64 `json:"parallelism,omitempty"`
	// Given says of each value that the hub might have allocated whether the user gave it.
	Given map[string]bool `json:"given,omitempty"`
}

// Entry is one member's part.
type Entry struct {
	// Replicas is also a Job's parallelism and an autoscaler's maximum.
	Replicas int64 `json:"replicas,omitempty"`
	// Surplus are the replicas that the member keeps beyond those, until others are available in their place.
	Surplus int64 `json:"surplus,omitempty"`
	// Lost marks a member whose share was started elsewhere or, of whole copies, that is no longer waited for.
	Lost bool `json:"lost,omitempty"`
	// Leaving marks a member that is no longer selected, until its copy is known to be gone.
	Leaving bool `json:"leaving,omitempty"`

	// Turn is the most of a rolling update's budget that the member may be using, and Waits says that it is paused for lack of any.
	Turn  Turn `json:"turn,omitzero"`
	Waits bool `json:"waits,omitempty"`

	// Stays says why a leaving member still has its copy.
	Stays Reason `json:"stays,omitempty"`
	// Min is an autoscaler's minimum, and Traded when it last gave or took a replica.
	Min    int64     `json:"min,omitempty"`
	Traded time.Time `json:"traded,omitzero"`

	// Completions is a Job's. Once its part has ended, the rest says how.
	Completions int64  `json:"completions,omitempty"`
	Ended       string `json:"ended,omitempty"`
	Succeeded   int64  `json:"succeeded,omitempty"`
	Failed      int64  `json:"failed,omitempty"`
}

// Reason is why a copy stays in a member that is no longer selected.
type Reason string

// The reasons.
const (
	// NowhereToGo means that no other member can take the copy.
	NowhereToGo Reason = "nowhere"
	// AwaitsReplacement means that the copies in other members are not available yet.
	AwaitsReplacement Reason = "replacement"
	// InUse means that pods in the member need the copy, or that it fronts them.
	InUse Reason = "pods"
	// HoldsData means that the copy is a claim, a volume or a CRD.
	HoldsData Reason = "data"
)

// ReadRecord reads an object's record. Without one, or with an error, the result is empty.
func ReadRecord(annotations map[string]string) (Record, error) {
	var r Record
	text, ok := annotations[RecordAnnotation]
	if !ok {
		return r, nil
	}
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return Record{}, fmt.Errorf("annotation %s: %w", RecordAnnotation, err)
	}
	for name, e := range r.Members {
		share := r.Shares[name]
		if !inRange(e.Replicas, e.Surplus, e.Min, e.Completions, share.Min, share.Max, share.Weight) || !e.Turn.InRange() {
			return Record{}, fmt.Errorf("annotation %s: a number of %s is out of range", RecordAnnotation, name)
		}
	}
	return r, nil
}

func inRange(numbers ...int64) bool {
	return slices.Min(numbers) >= 0 && slices.Max(numbers) <= Unbounded
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // Plain fields cannot fail to encode.
	return string(text)
}

// Holds reports whether the member is meant to have a copy.
func (r Record) Holds(member string) bool {
	e, ok := r.Members[member]
	return ok && !e.Leaving
}

// Holders returns the members that are meant to have a copy, sorted. The result is never nil.
func (r Record) Holders() []string {
	holders := []string{}
	for name, e := range r.Members {
		if !e.Leaving {
			holders = append(holders, name)
		}
	}
	slices.Sort(holders)
	return holders
}
