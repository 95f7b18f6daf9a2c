package claim

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
)

// takers returns the members that may be given ranges of the controller: those of the ready ones that can do most of its work.
func (s snapshot) takers(controller string, passedOver []string) []string {
	for _, wanted := range []ability{fullyAble, partlyAble, unable} {
		takers := s.members.where(func(m Member) bool {
			return m.readyFor(controller) && m.abilityFor(controller) == wanted && !slices.Contains(passedOver, m.Identity)
		})
		if len(takers) > 0 {
			return takers
		}
	}
	return nil
}

// assign returns which of the takers should hold each range of a controller. Every process that sees the same
// snapshot gets the same answer, except that without shards a free claim goes to self.
func (s snapshot) assign(controller, self string, takers []string) []string {
	holders := s.holders(controller)
	if len(takers) == 0 {
		return make([]string, len(holders))
	}
	switch shards := s.shards(takers); {
	case shards == 1:
		// Nothing is spread: the holder stays, and a free claim goes to whoever is first.
		for _, identity := range []string{s.soleHolder(controller), self} {
			if slices.Contains(takers, identity) {
				return []string{identity}
			}
		}
		return []string{""}
	case s.singletons[controller] != nil:
		return []string{s.placeSingleton(controller, takers)}
	case len(holders) != shards:
		holders = make([]string, shards)
	}
	return divide(controller, holders, takers, func(_ int, identity string) bool { return slices.Contains(takers, identity) })
}

// shards returns the count of the member that started last, so that a rolling change of --shards takes
// effect once. An old member that rejoins does not bring its count back.
func (s snapshot) shards(identities []string) int {
	newest := slices.MaxFunc(identities, func(a, b string) int {
		return cmp.Or(s.members[a].Started.Compare(s.members[b].Started), cmp.Compare(a, b))
	})
	return min(max(s.members[newest].Shards, 1), MaxShards)
}

// placeSingleton divides all the singletons that the same members share, as if they were one controller's ranges.
// The sharers include members that are not ready yet, so that the plan stands while a newcomer's caches fill one by one.
func (s snapshot) placeSingleton(controller string, takers []string) string {
	sharers := s.singletons[controller]
	var pool, holders []string
	var takersOf [][]string
	for _, name := range slices.Sorted(maps.Keys(s.singletons)) {
		if slices.Equal(s.singletons[name], sharers) {
			pool = append(pool, name)
			holders = append(holders, s.soleHolder(name))
			takersOf = append(takersOf, s.takers(name, nil))
		}
	}
	own := slices.Index(pool, controller)
	takersOf[own] = takers
	return divide("", holders, sharers, func(part int, identity string) bool { return slices.Contains(takersOf[part], identity) })[own]
}

// divide shares some parts evenly between the sharers, and moves as few as that allows. able says whether a
// member could take a part now. Making any of the moves changes none of the others.
func divide(seed string, holders, sharers []string, able func(part int, identity string) bool) []string {
	room, order := quotas(seed, holders, sharers)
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
			wanted[part] = holder
			surplus = append(surplus, part)
		}
	}
	for _, part := range append(free, surplus...) {
		mustMove := !able(part, holders[part])
		for _, identity := range order {
			mayTake := able(part, identity) && (room[identity] > 0 || mustMove)
			roomiest := wanted[part] == "" || room[identity] > room[wanted[part]]
			if mayTake && roomiest {
				wanted[part] = identity
			}
		}
		room[wanted[part]]--
	}
	return wanted
}

// quotas returns how many parts each member should hold. The odd ones stay with members that have them;
// beyond that each seed ranks the sharers its own way, so that no member gets every controller's.
func quotas(seed string, holders, sharers []string) (quota map[string]int, order []string) {
	share, odd := len(holders)/len(sharers), len(holders)%len(sharers)
	held := map[string]int{}
	for _, holder := range holders {
		held[holder]++
	}
	order = slices.SortedFunc(slices.Values(sharers), func(a, b string) int {
		x, y := sha256.Sum256([]byte(seed+"/"+a)), sha256.Sum256([]byte(seed+"/"+b))
		return cmp.Or(cmp.Compare(lacksOdd(held[a], share), lacksOdd(held[b], share)), bytes.Compare(x[:], y[:]))
	})
	quota = map[string]int{}
	for i, identity := range order {
		quota[identity] = share
		if i < odd {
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
