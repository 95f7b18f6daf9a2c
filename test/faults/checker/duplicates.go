package checker

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// exclusion says what two objects of a resource may not have in common while both exist.
type exclusion struct {
	resource string
	shared   func(a, b *object) string
}

var exclusions = []exclusion{
	{"nodes", sharedRange},
	{"endpointslices", sharedAddress},
	// The scenarios' volumes are ReadWriteOnce.
	{"volumeattachments", func(a, b *object) string {
		return same(a.Spec.Source.PersistentVolumeName, b.Spec.Source.PersistentVolumeName)
	}},
	{"persistentvolumeclaims", func(a, b *object) string { return same(a.Spec.VolumeName, b.Spec.VolumeName) }},
}

func same(a, b string) string {
	if a == b {
		return a
	}
	return ""
}

func sharedRange(a, b *object) string {
	for _, ours := range a.Spec.PodCIDRs {
		for _, theirs := range b.Spec.PodCIDRs {
			// The API server has validated both.
			if netip.MustParsePrefix(ours).Overlaps(netip.MustParsePrefix(theirs)) {
				return ours
			}
		}
	}
	return ""
}

// sharedAddress suits Services so small that no address ever has to move between slices.
func sharedAddress(a, b *object) string {
	if a.controller() != b.controller() {
		return ""
	}
	for _, ours := range a.Endpoints {
		for _, theirs := range b.Endpoints {
			if i := slices.IndexFunc(ours.Addresses, func(address string) bool { return slices.Contains(theirs.Addresses, address) }); i >= 0 {
				return ours.Addresses[i]
			}
		}
	}
	return ""
}

// duplicates finds what two objects certainly held at once.
func (h *history) duplicates() (found []Violation) {
	for _, e := range exclusions {
		lives := h.byResource[e.resource]
		for i, a := range lives {
			for _, b := range lives[:i] {
				if shared := e.clash(a, b); shared != "" {
					found = append(found, Violation{NoDuplicate, cmp.Or(a.run(), RunName.FindString(shared)), fmt.Sprintf("%s and %s both have %s", a, b, shared)})
				}
			}
		}
	}
	return found
}

func (e exclusion) clash(a, b *life) (shared string) {
	if a.cluster != b.cluster {
		return ""
	}
	for _, s := range slices.Concat(a.states, b.states) {
		at := instant(s.ended)
		if a.surely(at, func(ours *object) bool {
			return b.surely(at, func(theirs *object) bool {
				shared = e.shared(ours, theirs)
				return shared != ""
			})
		}) {
			return shared
		}
	}
	return ""
}
