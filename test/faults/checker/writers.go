package checker

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
)

// strayWrites finds the writes, refused ones too, that a process sent outside its turn. A controller's claim is
// one object that names one holder a range, so if no write strays, no two processes' writes interleave.
func (h *history) strayWrites() (found []Violation) {
	for _, r := range h.requests {
		if !r.byFlyball() || r.resource == "leases" {
			continue
		}
		if wrong := h.stray(r); wrong != "" {
			found = append(found, Violation{OneWriter, r.run(), fmt.Sprintf("%s by %s %s", r, r.agent, wrong)})
		}
	}
	return found
}

// byFlyball reports whether the request is a write of a running flyball's. What a command such as prune writes is its user's.
func (r *request) byFlyball() bool {
	byCommand := r.cluster == Hub && r.user == administrator
	return r.writes() && strings.HasPrefix(r.agent, "flyball/") && !byCommand
}

func (h *history) stray(r *request) string {
	w, ok := WriterOf(r.agent)
	switch {
	case !ok && r.resource == "customresourcedefinitions":
		return "" // A process installs its own before it holds anything.
	case !ok && r.resource == "serviceaccounts" && r.verb == "create":
		return "" // Likewise the accounts that its controllers write as.
	case !ok:
		return "names no claim"
	// The log gives a Namespace its own name as namespace, though it is in none.
	case r.namespace != "" && r.resource != "events" && r.resource != "namespaces" && w.Of > 1 && rangeOf(r.namespace, w.Of) != w.Range:
		return "is outside its range"
	}
	claims := h.named(r.home(), "leases", "kube-system", "flyball-claim-"+w.Controller)
	if len(claims) == 0 || len(claims[0].states) == 0 {
		return "comes under no claim"
	}
	claim := claims[0]
	first := max(claim.reached(r.began), 0)
	// In the claim's own cluster, versions tell exactly which of two writes came first.
	for r.cluster == claim.cluster && len(r.shown) > 0 && first+1 < len(claim.states) && claim.states[first+1].version() < r.shown[0].version() {
		first++
	}
	states := claim.from(first, r.ended)
	if len(states) == 0 || slices.ContainsFunc(states, func(s state) bool {
		holders := holdersOf(s)
		return len(holders) == w.Of && w.Range < w.Of && holders[w.Range] == w.Identity
	}) {
		return ""
	}
	return fmt.Sprintf("came while the claim was with %q", holdersOf(states[0]))
}

func holdersOf(claim state) []string {
	return strings.Split(claim.Annotations["flyball.io/holders"], ",")
}

func rangeOf(namespace string, ranges int) int {
	h := fnv.New64a()
	h.Write([]byte(namespace))
	return int(h.Sum64() % uint64(ranges))
}

// home returns the cluster whose claims the request's writer holds. A member has core controllers of its own.
func (r *request) home() string {
	if w, _ := WriterOf(r.agent); strings.HasPrefix(w.Controller, "federation-") {
		return Hub
	}
	return r.cluster
}
