package claim

import (
	"encoding/json"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Standing is the state of an incumbent's Lease. Open, Closing and Offered are part of the stored format.
type Standing string

// The standings.
const (
	// Unused does not exist, or was freed by the last flyball process to leave.
	Unused Standing = "unused"
	// Foreign names another program, and Vacated was freed by one.
	Foreign Standing = "foreign"
	Vacated Standing = "vacated"
	// Kept is renewed by flyball.
	Kept Standing = "kept"
	// Open names flyball, and is not renewed, so that an incumbent can take it.
	Open Standing = "open"
	// Closing names flyball, whose processes are stopping in order to offer it.
	Closing Standing = "closing"
	// Offered was freed by flyball for an incumbent to take.
	Offered Standing = "offered"
)

// holderPrefix begins the holder of an incumbent's Lease that flyball has.
const holderPrefix = "flyball_"

// note is what flyball says of an incumbent's Lease, in an annotation.
type note struct {
	// Standing holds only while the Lease's renewTime is Renewed, in microseconds, because other programs
	// leave the annotation in place when they write the Lease.
	Standing Standing `json:"standing,omitempty"`
	Renewed  int64    `json:"renewed,omitempty"`
	// Contested says that the Lease was taken from another program, which may still be standing by.
	Contested bool `json:"contested,omitempty"`
	// Lost is since when a kept Lease has had a controller that is not at work, and Offered when it was last offered, in Unix
	// seconds. They outlast the processes. A clock that is wrong only moves an offer.
	Lost    int64 `json:"lost,omitempty"`
	Offered int64 `json:"offered,omitempty"`
}

func readNote(lease *coordinationv1.Lease) (n note) {
	if lease == nil {
		return n
	}
	// Without a note that can be read, the Lease is judged by its holder alone.
	_ = json.Unmarshal([]byte(lease.Annotations[noteAnnotation]), &n)
	if lease.Spec.RenewTime == nil || lease.Spec.RenewTime.UnixMicro() != n.Renewed {
		n.Standing = ""
	}
	return n
}

// writeNote annotates a Lease whose renewTime has been set.
func writeNote(lease *coordinationv1.Lease, n note) {
	n.Renewed = lease.Spec.RenewTime.UnixMicro()
	if n.Standing == Kept {
		n.Standing, n.Renewed = "", 0
	}
	if n == (note{}) {
		delete(lease.Annotations, noteAnnotation)
		return
	}
	text, _ := json.Marshal(n) // It has nothing that could fail to encode.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, noteAnnotation, string(text))
}

// ReadStanding returns the standing of an incumbent's Lease, which is nil if there is none, whichever
// installation of flyball may hold it.
func ReadStanding(lease *coordinationv1.Lease) Standing { return standingOf(lease, holderPrefix) }

// standingOf counts as flyball's the holders that have the prefix.
func standingOf(lease *coordinationv1.Lease, prefix string) Standing {
	if lease == nil {
		return Unused
	}
	holder, noted := holderOf(lease), readNote(lease).Standing
	switch {
	case holder == "" && noted == Offered:
		return Offered
	case lease.Spec.HolderIdentity == nil:
		// flyball removes the field, where client-go's leader election empties it.
		return Unused
	case holder == "":
		return Vacated
	case !strings.HasPrefix(holder, prefix):
		return Foreign
	case noted == Open || noted == Closing:
		return noted
	}
	return Kept
}
