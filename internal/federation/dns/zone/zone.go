// Package zone is what service DNS asks of a provider, and what the providers share.
package zone

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Type is a record type.
type Type string

// The types that are written. A listing may have others.
const (
	A     Type = "A"
	AAAA  Type = "AAAA"
	CNAME Type = "CNAME"
	TXT   Type = "TXT"
)

// Set is the records of one name and type. Names, here and in Values, are canonical.
type Set struct {
	Name   string
	Type   Type
	TTL    int64
	Values []string
	// Special marks a form that is never written, such as an alias or a weighted set. It is always someone else's.
	Special bool

	// Stored is how the service spells Values, and ETag its version, for the providers whose preconditions need them.
	Stored []string
	ETag   string
}

// Same reports whether the sets give the same answers.
func (s Set) Same(other Set) bool {
	return s.Name == other.Name && s.Type == other.Type && s.TTL == other.TTL && s.Special == other.Special &&
		slices.Equal(slices.Sorted(slices.Values(s.Values)), slices.Sorted(slices.Values(other.Values)))
}

// Step creates, replaces or deletes a set. Old is nil for a creation, and New for a deletion.
type Step struct{ Old, New *Set }

// Subject returns the set that the step leaves, or else the one that it deletes.
func (s Step) Subject() *Set {
	if s.New != nil {
		return s.New
	}
	return s.Old
}

// Zone is one of a provider's zones.
type Zone struct {
	// ID is what --zone-id takes.
	ID   string
	Name string
	// Handle is the zone's name in requests, for a provider that takes neither ID nor Name there.
	Handle string
}

// After these errors of an Apply that takes its steps at once, none has been taken. After any other that is not known.
var (
	// ErrConflict means that the zone does not hold what a change expected.
	ErrConflict = errors.New("the zone has changed")
	// ErrRefused means that the service will not take the request, for another cause.
	ErrRefused = errors.New("the provider refuses")
	// ErrThrottled means that the service would take the request later.
	ErrThrottled = errors.New("the provider throttles requests")
	// ErrBusy is the throttle of a service that is still working on the last request. A smaller one would fare no better.
	ErrBusy = fmt.Errorf("%w until it has finished the last", ErrThrottled)
)

// Provider is a DNS service. It keeps to the service's rate, and is safe for concurrent use. It waits out throttling
// itself, except for a batch, which its caller would rather fill anew.
type Provider interface {
	Zones(ctx context.Context) ([]Zone, error)
	Create(ctx context.Context, name string) (Zone, error)
	// List returns the sets below the domain.
	List(ctx context.Context, z Zone, domain string) ([]Set, error)
	// Apply takes the steps at once or, where the service cannot, in order. No two are for the same set. It
	// fails with ErrConflict if an Old has changed or a creation's place is taken; in the latter case nothing
	// that it created stays. On success each New can serve as a later Old.
	Apply(ctx context.Context, z Zone, steps []Step) error
	Limits() Limits
	Close()
}

// Connector makes a provider that works until the context ends.
type Connector func(ctx context.Context) (Provider, error)

// Canonical returns a name in lower case and without a trailing dot.
func Canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// Below reports whether the name is a descendant of the domain.
func Below(name, domain string) bool { return strings.HasSuffix(name, "."+domain) }

// Spell returns a set's values as a zone file has them.
func Spell(s Set) []string {
	data := slices.Clone(s.Values)
	for i, value := range data {
		switch s.Type {
		case CNAME:
			data[i] = value + "."
		case TXT:
			data[i] = `"` + value + `"`
		}
	}
	return data
}

// Parse returns the set whose values a zone file spells so.
func Parse(name string, t Type, ttl int64, data []string) Set {
	s := Set{Name: Canonical(name), Type: t, TTL: ttl, Stored: data}
	for _, value := range data {
		if t == TXT {
			s.Values = append(s.Values, strings.Trim(value, `"`))
		} else {
			s.Values = append(s.Values, Canonical(value))
		}
	}
	return s
}

// ErrNoZone means that none matches.
var ErrNoZone = errors.New("the provider has no such zone")

// Choose returns the one zone with the ID and the name, whichever are given.
func Choose(zones []Zone, id, name string) (Zone, error) {
	var ids []string
	var chosen Zone
	for _, z := range zones {
		if (id == "" || z.ID == id) && (name == "" || z.Name == Canonical(name)) {
			chosen = z
			ids = append(ids, z.ID)
		}
	}
	switch len(ids) {
	case 0:
		return Zone{}, fmt.Errorf("--zone-name=%q and --zone-id=%q: %w", name, id, ErrNoZone)
	case 1:
		return chosen, nil
	}
	return Zone{}, fmt.Errorf("several zones are named %s: choose one of %s with --zone-id", name, strings.Join(ids, ", "))
}
