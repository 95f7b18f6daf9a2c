package coredns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const root = "/skydns/"

// entry is the value of a key: one record.
type entry struct {
	Host string `json:"host,omitempty"`
	Text string `json:"text,omitempty"`
	TTL  int64  `json:"ttl,omitempty"`
	// Group keeps the records of deeper names out of an answer.
	Group string `json:"group,omitempty"`
}

func (e entry) recordType() zone.Type {
	address, err := netip.ParseAddr(e.Host)
	switch {
	case e.Host == "":
		return zone.TXT
	case err != nil:
		return zone.CNAME
	case address.Is4():
		return zone.A
	}
	return zone.AAAA
}

func pathOf(name string) string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return root + strings.Join(labels, "/")
}

func nameOf(key string) string {
	labels := strings.Split(strings.Trim(strings.TrimPrefix(key, root), "/"), "/")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}

func keyOf(name, value string) string {
	hash := fnv.New32a()
	hash.Write([]byte(value))
	return fmt.Sprintf("%s/%x", pathOf(name), hash.Sum32())
}

// entries returns a set's keys and values.
func entries(s *zone.Set) map[string]string {
	if s == nil {
		return nil
	}
	all := map[string]string{}
	for _, value := range s.Values {
		e := entry{Host: value, TTL: s.TTL, Group: s.Name}
		if s.Type == zone.TXT {
			e.Host = ""
			e.Text = value
		}
		text, _ := json.Marshal(e) // Plain fields cannot fail to encode.
		all[keyOf(s.Name, value)] = string(text)
	}
	return all
}

// collection gathers keys into sets.
type collection struct {
	sets  []zone.Set
	index map[[2]string]int
}

func (c *collection) add(key string, text []byte) {
	var e entry
	if json.Unmarshal(text, &e) != nil {
		// An unreadable value fails every lookup of its name, so it is as much in the way as a CNAME.
		e = entry{Host: "unreadable"}
	}
	t := e.recordType()
	value := cmp.Or(e.Host, e.Text)
	if key != keyOf(e.Group, value) {
		// Nothing says whether the last part of another writer's key is a label or a leaf.
		name := nameOf(key)
		_, parent, _ := strings.Cut(name, ".")
		c.sets = append(c.sets, zone.Set{Name: name, Type: t, Special: true}, zone.Set{Name: parent, Type: t, Special: true})
		return
	}
	id := [2]string{e.Group, string(t)}
	i, known := c.index[id]
	if !known {
		if c.index == nil {
			c.index = map[[2]string]int{}
		}
		i = len(c.sets)
		c.index[id] = i
		c.sets = append(c.sets, zone.Set{Name: e.Group, Type: t, TTL: e.TTL})
	}
	s := &c.sets[i]
	s.Values = append(s.Values, value)
	if s.TTL != e.TTL {
		s.TTL = 0 // The records disagree. No plan has this TTL, so the set is written anew.
	}
}
