package dns

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const (
	ttl = 180
	// prefixLabels are those that start every name: the Service, its namespace, the federation and "svc".
	prefixLabels = 4
	// longestName leaves room in DNS's 253 characters for the label of an ownership record.
	longestName = 253 - len(markPrefix+"cname.")
)

// memberAddresses is one member's load balancer for the Service.
type memberAddresses struct {
	cluster string
	region  string
	zones   []string
	// addresses is empty if the Service has no ready endpoint there.
	addresses []netip.Addr
	// unresolved means that the balancer has a host name whose addresses are not known.
	unresolved bool
}

// layout is what the plans of all Services share.
type layout struct {
	federation, suffix string
	maxValues          int
	// wildcards are the labels that no name may have.
	wildcards []string
}

// desiredName is what should be at a name.
type desiredName struct {
	sets []zone.Set
	// hold leaves the name as it is.
	hold bool
}

// plan returns what should be at each of a Service's names, and why any falls short.
func (l layout) plan(service loop.Key, members []memberAddresses) (desired map[string]desiredName, problems []string) {
	prefix := strings.Join([]string{service.Name, service.Namespace, l.federation, "svc"}, ".")
	// served has the members behind each name, and fallbacks the wider name to point to if none of them has an address.
	served := map[string][]memberAddresses{}
	fallbacks := map[string]string{}
	for _, s := range members {
		add := func(fallback string, place ...string) (string, bool) {
			name := strings.Join(slices.Concat([]string{prefix}, place, []string{l.suffix}), ".")
			if err := checkLabels(place...); err != nil {
				problems = append(problems, fmt.Sprintf("a zone or region of %s gets no name: %v", s.cluster, err))
				return "", false
			}
			if err := l.checkName(name); err != nil {
				problems = append(problems, err.Error())
				return "", false
			}
			served[name] = append(served[name], s)
			fallbacks[name] = fallback
			return name, true
		}
		global, ok := add("")
		if !ok || s.region == "" {
			continue
		}
		region := strings.ToLower(s.region)
		if regional, ok := add(global, region); ok {
			for _, z := range s.zones {
				add(regional, strings.ToLower(z), region)
			}
		}
	}
	desired = map[string]desiredName{}
	for name, members := range served {
		var w desiredName
		for t, values := range addressesOf(members) {
			if len(values) > l.maxValues {
				problems = append(problems, fmt.Sprintf("%s has only %d of its %d %s records, the provider's limit", name, l.maxValues, len(values), t))
				values = values[:l.maxValues]
			}
			slices.Sort(values)
			w.sets = append(w.sets, zone.Set{Name: name, Type: t, TTL: ttl, Values: values})
		}
		slices.SortFunc(w.sets, func(a, b zone.Set) int { return strings.Compare(string(a.Type), string(b.Type)) })
		w.hold = len(w.sets) == 0 && slices.ContainsFunc(members, func(s memberAddresses) bool { return s.unresolved })
		if len(w.sets) == 0 && !w.hold && fallbacks[name] != "" {
			w.sets = []zone.Set{{Name: name, Type: zone.CNAME, TTL: ttl, Values: []string{fallbacks[name]}}}
		}
		desired[name] = w
	}
	slices.Sort(problems)
	return desired, slices.Compact(problems)
}

// addressesOf returns the distinct addresses by type. Every member's first comes before any member's second,
// so that a list which has to be cut still reaches as many members as it can.
func addressesOf(members []memberAddresses) map[zone.Type][]string {
	ranks := map[netip.Addr]int{}
	for _, s := range members {
		taken := map[zone.Type]int{}
		for _, address := range slices.Compact(slices.SortedFunc(slices.Values(s.addresses), netip.Addr.Compare)) {
			t := typeOf(address)
			if rank, seen := ranks[address]; !seen || taken[t] < rank {
				ranks[address] = taken[t]
			}
			taken[t]++
		}
	}
	ordered := slices.SortedFunc(maps.Keys(ranks), netip.Addr.Compare)
	slices.SortStableFunc(ordered, func(a, b netip.Addr) int { return ranks[a] - ranks[b] })
	values := map[zone.Type][]string{}
	for _, address := range ordered {
		values[typeOf(address)] = append(values[typeOf(address)], address.String())
	}
	return values
}

func typeOf(address netip.Addr) zone.Type {
	if address.Is4() {
		return zone.A
	}
	return zone.AAAA
}

func (l layout) checkName(name string) error {
	if len(name) > longestName {
		return fmt.Errorf("%s is longer than %d characters", name, longestName)
	}
	for label := range strings.SplitSeq(name, ".") {
		if slices.Contains(l.wildcards, label) {
			return fmt.Errorf("%s is not written, because the provider reads the label %q as a wildcard, and would answer with other names' addresses", name, label)
		}
	}
	return nil
}

func checkLabels(labels ...string) error {
	for _, label := range labels {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return fmt.Errorf("%q is not a DNS label (at most 63 letters, digits and inner hyphens)", label)
		}
	}
	return nil
}

// serviceOf returns the Service that a planned name is for.
func serviceOf(name string) (loop.Key, bool) {
	labels := strings.SplitN(name, ".", prefixLabels+1)
	if len(labels) <= prefixLabels || labels[prefixLabels-1] != "svc" {
		return loop.Key{}, false
	}
	return loop.Key{Namespace: labels[1], Name: labels[0]}, true
}
