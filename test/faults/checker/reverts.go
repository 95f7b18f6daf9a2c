package checker

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// RestoreAgent is the user agent of a write that puts one object of the hub back as it was in a backup.
const RestoreAgent = "faults-restore"

// reverts finds the copies that federation deleted or changed while their original was as a restore had left it.
// Making a copy again is allowed.
func (h *history) reverts(restored func(write *request) bool) (found []Violation) {
	for _, r := range h.requests {
		if r.propagates() && restored(r) && (r.verb == "delete" || h.changesCopy(r)) {
			found = append(found, Violation{NoRevert, r.run(), fmt.Sprintf("%s followed a restore, and no act of a user", r)})
		}
	}
	return found
}

// wasPutBack reports whether the last that anyone but flyball did to the copy's original was to put it back.
func (h *history) wasPutBack(write *request) bool {
	for _, r := range slices.Backward(h.requests) {
		toOriginal := r.cluster == Hub && r.resource == write.resource && r.namespace == write.namespace && r.name == write.name
		if toOriginal && r.writes() && !r.byFlyball() && !r.refused() && !r.began.After(write.ended) {
			return r.agent == RestoreAgent && r.succeeded() && r.ended.Before(write.began)
		}
	}
	return false
}

// substance is what a copy runs or holds.
type substance struct {
	Spec struct{ Replicas, Template json.RawMessage }
	Data json.RawMessage
}

func (h *history) changesCopy(r *request) bool {
	states := h.byUID[r.shown[0].UID].states
	i := slices.IndexFunc(states, func(s state) bool { return s.version() == r.shown[0].version() })
	// A write that changes nothing is answered with the version of an earlier one.
	wroteIt := i > 0 && states[i].began.Equal(r.began)
	return wroteIt && !reflect.DeepEqual(as[substance](states[i-1].object), as[substance](states[i].object))
}
