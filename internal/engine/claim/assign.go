package claim

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
)

// assign returns who should hold each range of a controller. Every process that sees the same scene gets
// the same answer, except that without shards a free claim goes to self.
func (s scene) assign(controller, self string) []string {
	holders := s.holders(controller)
	ready := s.members.where(func(m Member) bool { return m.readyFor(controller) })
	if len(ready) == 0 {
		return make([]string, len(holders))
	}
	switch shards := s.shards(ready); {
	case shards == 1:
		// Nothing is spread: the holder stays, and a free claim goes to whoever is first.
		for _, identity := range []string{s.soleHolder(controller), self} {
			if slices.Contains(ready, identity) {
				return []string{identity}
			}
		}
		return []string{""}
	case s.singletons[controller] != nil:
		return []string{s.placeSingleton(controller)}
	case len(holders) != shards:
		holders = make([]string, shards)
	}
	return divide(controller, holders, ready, func(_ int, identity string) bool { return slices.Contains(ready, identity) })
}

// shards returns the count of the member that started last, so that a rolling change of --shards takes
// effect once. An old member that rejoins does not bring its count back.
func (s scene) shards(identities []string) int {
	newest := slices.MaxFunc(identities, func(a, b string) int {
		return cmp.Or(s.members[a].Started.Compare(s.members[b].Started), cmp.Compare(a, b))
	})
	return min(max(s.members[newest].Shards, 1), MaxShards)
}

// placeSingleton divides all the singletons that have the same crew, as if they were one controller's ranges.
// A crew includes those that are not ready yet, so that the plan stands while a newcomer's caches fill one by one.
func (s scene) placeSingleton(controller string) string {
	crew := s.singletons[controller]
	var pool, holders []string
	for _, name := range slices.Sorted(maps.Keys(s.singletons)) {
		if slices.Equal(s.singletons[name], crew) {
			pool, holders = append(pool, name), append(holders, s.soleHolder(name))
		}
	}
	wanted := divide("", holders, crew, func(part int, identity string) bool { return s.members[identity].readyFor(pool[part]) })
	return wanted[slices.Index(pool, controller)]
}

// divide shares some parts evenly between the crew, and moves as few as that allows. able says whether a
// member could take a part now. Making any of the moves changes none of the others.
func divide(seed string, holders, crew []string, able func(part int, identity string) bool) []string {
	room, order := quotas(seed, holders, crew)
	wanted := make([]string, len(holders))
	var free, surplus []int
	for part, holder := range holders {
		switch {
		case !able(part, holder):
			free = append(free, part)
		case room[holder] > 0:
			wanted[part] = holder
			room[holder]--
		default:
			wanted[part], surplus = holder, append(surplus, part)
		}
	}
	for _, part := range append(free, surplus...) {
		for _, identity := range order {
			if best := wanted[part]; able(part, identity) && (best == "" || room[identity] > room[best]) && (room[identity] > 0 || !able(part, holders[part])) {
				wanted[part] = identity
			}
		}
		room[wanted[part]]--
	}
	return wanted
}

// quotas returns how many parts each member should hold. The odd ones stay with members that have them;
// beyond that each seed ranks the crew its own way, so that no member gets every controller's.
func quotas(seed string, holders, crew []string) (quota map[string]int, order []string) {
	share, odd := len(holders)/len(crew), len(holders)%len(crew)
	held := map[string]int{}
	for _, holder := range holders {
		held[holder]++
	}
	order = slices.SortedFunc(slices.Values(crew), func(a, b string) int {
		x, y := sha256.Sum256([]byte(seed+"/"+a)), sha256.Sum256([]byte(seed+"/"+b))
		return cmp.Or(cmp.Compare(lacksOdd(held[a], share), lacksOdd(held[b], share)), bytes.Compare(x[:], y[:]))
	})
	quota = map[string]int{}
	for i, identity := range order {
		if quota[identity] = share; i < odd {
			quota[identity]++
		}
	}
	return quota, order
}

// lacksOdd is 0 for a member that holds more than the even share, and otherwise 1.
func lacksOdd(held, share int) int {
	if held > share {
		return 0
	}
	return 1
}
