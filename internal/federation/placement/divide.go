// Package placement decides which members get an object and how they share its replicas. It is pure.
package placement

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
)

// Unbounded is a maximum or a capacity that never binds.
const Unbounded = math.MaxInt32

// Share is what a member is to get. Weight divides what is left after the minimums.
type Share struct {
	Min    int64 `json:"min,omitempty"`
	Max    int64 `json:"max,omitempty"`
	Weight int64 `json:"weight,omitempty"`
}

// Member is what Divide knows of one member.
type Member struct {
	Name, Region string
	Share
	// Current is what the member was given before, and Capacity what it has room for.
	Current, Capacity int64
	// Returning gives the member what a rebalance would, at the cost of those that have more.
	Returning bool
}

// Request asks for a division of Total.
type Request struct {
	// Key breaks ties, so that not every namespace's odd replicas go to the same member.
	Key     string
	Total   int64
	Members []Member
	// Rebalance ignores what members were given before.
	Rebalance bool
	// Spread divides evenly between regions first.
	Spread bool
}

// Division is the answer to a Request.
type Division struct {
	Replicas map[string]int64
	// Overflow are replicas beyond a member's capacity. They wait there, and so show when it has room again.
	Overflow map[string]int64
	// Unplaced is what Replicas lacks of the total.
	Unplaced int64
}

// Divide shares out the total by largest remainder.
func Divide(r Request) Division {
	members := slices.Clone(r.Members)
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(rank(a.Name, r.Key), rank(b.Name, r.Key)), cmp.Compare(a.Name, b.Name))
	})
	fitted := r.divide(members, func(m Member) int64 { return min(m.Max, m.Capacity) })
	wanted := r.divide(members, func(m Member) int64 { return m.Max })

	d := Division{Replicas: map[string]int64{}, Overflow: map[string]int64{}, Unplaced: r.Total - sum(fitted)}
	spare := d.Unplaced
	for i, m := range members {
		d.Replicas[m.Name] = fitted[i]
		over := wanted[i] - fitted[i]
		if !r.Rebalance {
			over = min(over, spare)
		}
		if over > 0 && fitted[i] == m.Capacity {
			d.Overflow[m.Name] = over
			spare -= over
		}
	}
	return d
}

// rank is Federation v1's order among members of equal weight.
func rank(name, key string) uint32 {
	h := fnv.New32()
	h.Write([]byte(name + key))
	return h.Sum32()
}

func (r Request) divide(members []Member, limit func(Member) int64) []int64 {
	shares := make([]Share, len(members))
	left := r.Total
	for i, m := range members {
		shares[i] = Share{Min: min(m.Min, limit(m), left), Max: limit(m), Weight: m.Weight}
		left -= shares[i].Min
	}
	ideal := fill(r.Total, shares)
	if r.Spread {
		ideal = r.fillByRegion(members, shares)
	}
	if r.Rebalance {
		return ideal
	}
	kept := make([]int64, len(members))
	for i, m := range members {
		kept[i] = min(max(m.Current, shares[i].Min), shares[i].Max)
		if m.Returning {
			kept[i] = max(kept[i], ideal[i])
		}
	}
	return approach(kept, ideal, r.Total)
}

func (r Request) fillByRegion(members []Member, shares []Share) []int64 {
	var names []string
	within := map[string][]int{}
	for i, m := range members {
		if within[m.Region] == nil {
			names = append(names, m.Region)
		}
		within[m.Region] = append(within[m.Region], i)
	}
	// regions has each region's share, and inner those of its members.
	regions := make([]Share, len(names))
	inner := make([][]Share, len(names))
	for n, name := range names {
		regions[n].Weight = 1
		for _, i := range within[name] {
			s := shares[i]
			if s.Weight == 0 {
				s.Max = s.Min
			}
			regions[n].Min += s.Min
			regions[n].Max += s.Max
			inner[n] = append(inner[n], s)
		}
	}
	result := make([]int64, len(members))
	for n, total := range fill(r.Total, regions) {
		for j, replicas := range fill(total, inner[n]) {
			result[within[names[n]][j]] = replicas
		}
	}
	return result
}

// fill gives each share its minimum and divides the rest by weight. A share that would pass its maximum
// gets the maximum, and the others divide again.
func fill(total int64, shares []Share) []int64 {
	result, weights := make([]int64, len(shares)), make([]int64, len(shares))
	for i, s := range shares {
		result[i] = s.Min
		weights[i] = s.Weight
	}
	for {
		parts := apportion(total-sum(result), weights)
		fits := true
		for i, s := range shares {
			if result[i]+parts[i] > s.Max {
				result[i] = s.Max
				weights[i] = 0
				fits = false
			}
		}
		if fits {
			for i := range result {
				result[i] += parts[i]
			}
			return result
		}
	}
}

// approach brings the sum of kept to the total by moving only toward the ideal, so that no replica changes member.
func approach(kept, ideal []int64, total int64) []int64 {
	direction := int64(cmp.Compare(total, sum(kept)))
	gaps := make([]int64, len(kept))
	for i := range kept {
		gaps[i] = max(0, direction*(ideal[i]-kept[i]))
	}
	for i, part := range apportion(min(direction*(total-sum(kept)), sum(gaps)), gaps) {
		kept[i] += direction * part
	}
	return kept
}

// apportion divides n by largest remainder. Ties go to the earlier. With no weight, nothing is given.
func apportion(n int64, weights []int64) []int64 {
	parts := make([]int64, len(weights))
	whole := sum(weights)
	if whole == 0 {
		return parts
	}
	order := make([]int, len(weights))
	for i, w := range weights {
		parts[i] = n * w / whole
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(n*weights[b]%whole, n*weights[a]%whole) })
	for _, i := range order[:n-sum(parts)] {
		parts[i]++
	}
	return parts
}

func sum(values []int64) (total int64) {
	for _, v := range values {
		total += v
	}
	return total
}
