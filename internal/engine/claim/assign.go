package claim

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
)

// assign returns who should hold each range of a controller, as seen by the process self. candidates
// are the members that are ready for it. As few ranges move as an even division allows.
func assign(controller string, sharded bool, holders []string, candidates []Member, self string) []string {
	if len(candidates) == 0 {
		return make([]string, max(len(holders), 1))
	}
	// The newest member's count wins, so that a rolling change of --shards takes effect once.
	newest := slices.MaxFunc(candidates, func(a, b Member) int { return cmp.Or(a.Joined.Compare(b.Joined), cmp.Compare(a.Identity, b.Identity)) })
	shards := min(max(newest.Shards, 1), MaxShards)
	ranges := 1
	if sharded {
		ranges = shards
	}
	if len(holders) != ranges {
		holders = make([]string, ranges)
	}
	held := map[string]int{}
	for _, holder := range holders {
		held[holder]++
	}
	order := make([]string, len(candidates))
	for i, m := range candidates {
		order[i] = m.Identity
	}
	if shards == 1 {
		// Nothing is spread: the holder stays, and a free claim goes to whoever is first.
		for _, identity := range []string{holders[0], self} {
			if slices.Contains(order, identity) {
				return []string{identity}
			}
		}
		return []string{""}
	}
	slices.SortFunc(order, func(a, b string) int {
		if ranges > 1 && held[a] != held[b] {
			return held[b] - held[a]
		}
		// Each controller ranks the members its own way, which spreads the singletons.
		x, y := sha256.Sum256([]byte(controller+"/"+a)), sha256.Sum256([]byte(controller+"/"+b))
		return bytes.Compare(x[:], y[:])
	})
	return divide(holders, order)
}

// divide shares the ranges evenly. The members first in order get the odd ones.
func divide(holders, order []string) []string {
	room := map[string]int{}
	for i, identity := range order {
		room[identity] = len(holders) / len(order)
		if i < len(holders)%len(order) {
			room[identity]++
		}
	}
	wanted := make([]string, len(holders))
	for i, holder := range holders {
		if room[holder] > 0 {
			wanted[i] = holder
			room[holder]--
		}
	}
	for i := range wanted {
		if wanted[i] == "" {
			wanted[i] = order[slices.IndexFunc(order, func(identity string) bool { return room[identity] > 0 })]
			room[wanted[i]]--
		}
	}
	return wanted
}
