package kinds

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// RevisionsAnnotation holds a hub object's Revisions.
	RevisionsAnnotation = "flyball.io/revisions"
	// StampAnnotation holds a copy's revision and, after a slash, any replicas that the hub gave it.
	StampAnnotation = "flyball.io/copy-revision"
)

// revisionBits leaves room to count on from any revision that can be read.
const revisionBits = 53

// Revisions has the latest revision that the hub has given each copy of an object. It is stored before the copy is
// written, so a copy with a later one was written from a state that the hub has lost.
//
// A revision is a time in milliseconds, raised where the clock would not make it grow. That orders it also against
// the revisions of another object of the same name.
type Revisions struct {
	// First is the revision of each member that Members lacks. It is 0 if no revision was stored with the first record.
	First   int64            `json:"first,omitempty"`
	Members map[string]int64 `json:"members,omitempty"`
	// Held is the object's Fingerprint from when a newer copy was found.
	Held string `json:"held,omitempty"`
}

// RevisionsOf returns a hub object's revisions. Any that cannot be read count as none, which holds the copies.
func RevisionsOf(hub metav1.Object) Revisions {
	var r Revisions
	if json.Unmarshal([]byte(hub.GetAnnotations()[RevisionsAnnotation]), &r) != nil || r.Latest() >= 1<<revisionBits {
		return Revisions{}
	}
	return r
}

// String is the annotation's value, which is "" if there is nothing to store.
func (r Revisions) String() string {
	if r.Latest() == 0 && r.Held == "" {
		return ""
	}
	text, _ := json.Marshal(r) // Plain fields cannot fail to encode.
	return string(text)
}

// Of returns the member's revision.
func (r Revisions) Of(member string) int64 { return max(r.First, r.Members[member]) }

// Latest returns the highest revision.
func (r Revisions) Latest() int64 {
	latest := r.First
	for _, revision := range r.Members {
		latest = max(latest, revision)
	}
	return latest
}

// With returns the revisions with the member's replaced.
func (r Revisions) With(member string, revision int64) Revisions {
	members := map[string]int64{}
	maps.Copy(members, r.Members)
	members[member] = revision
	r.Members = members
	return r
}

// Superseding returns revisions than which no copy is newer: neither one of the revision seen, nor any that was written before now.
func (r Revisions) Superseding(seen int64, now time.Time) Revisions {
	return Revisions{First: max(r.Latest()+1, seen+1, now.UnixMilli())}
}

// Newer reports whether the member's copy was written from a state that the hub has lost.
func (r Revisions) Newer(member string, c metav1.Object) bool { return RevisionOf(c) > r.Of(member) }

// RevisionOf returns a copy's revision, or 0 if it has none.
func RevisionOf(c metav1.Object) int64 {
	text, _, _ := strings.Cut(c.GetAnnotations()[StampAnnotation], "/")
	revision, err := strconv.ParseUint(text, 10, revisionBits)
	if err != nil {
		return 0
	}
	return int64(revision)
}

// StampedReplicas returns the replicas that the hub last applied to a copy. It is 0 if a federated autoscaler sets them.
func StampedReplicas(c metav1.Object) int64 {
	_, text, _ := strings.Cut(c.GetAnnotations()[StampAnnotation], "/")
	replicas, _ := strconv.ParseInt(text, 10, 32) // Without a number it is 0.
	return replicas
}

// Stamp gives a marked copy its revision, unless that is 0. scaled means that the replicas are the member's autoscaler's.
func Stamp(c *Object, revision int64, scaled bool) {
	if revision == 0 {
		return
	}
	annotations := c.GetAnnotations()
	annotations[StampAnnotation] = stamp(c, revision, scaled)
	c.SetAnnotations(annotations)
}

func stamp(c *Object, revision int64, scaled bool) string {
	if replicas := Int(c, "spec", unstable); replicas > 0 && !scaled {
		return fmt.Sprint(revision, "/", replicas)
	}
	return fmt.Sprint(revision)
}

// SameIntent reports whether want is what the hub asked for when it wrote have, whatever the member has made of that.
func SameIntent(have, want *Object, scaled bool) bool {
	if SpecDigest(have) != SpecDigest(want) {
		return false
	}
	if revision := RevisionOf(have); revision > 0 {
		return have.GetAnnotations()[StampAnnotation] == stamp(want, revision, scaled)
	}
	return scaled || Int(have, "spec", unstable) == Int(want, "spec", unstable)
}
