package federation

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// serviceDNS is the one key of Federation v1's --controllers that is not a resource.
const serviceDNS = "service-dns"

// switches are the value of that flag, which takes both `secrets=false` and `*,-secrets`.
type switches struct {
	// said holds the keys that are named, and whether each is on.
	said map[string]bool
	// only means that keys which are not named are off, because the list names some plainly and lacks "*".
	only    bool
	unknown []string
}

func parseSwitches(terms []string) switches {
	s := switches{said: map[string]bool{}}
	star := false
	for _, term := range terms {
		key, value, paired := strings.Cut(term, "=")
		key, minus := strings.CutPrefix(strings.TrimSpace(key), "-")
		key, known := kinds.Default(key)
		switch {
		case key == "*" || key == "":
			star = star || key == "*"
		case !known && key != serviceDNS:
			s.unknown = append(s.unknown, term)
		default:
			s.said[key] = !minus && strings.TrimSpace(value) != "false"
			if !paired && !minus {
				s.only = true
			}
		}
	}
	s.only = s.only && !star
	return s
}

func (s switches) on(key string) bool {
	if on, said := s.said[key]; said {
		return on
	}
	return !s.only
}

// without returns the terms that take away the default resources which are off.
func (s switches) without() (terms []string) {
	defaults, _ := kinds.Choose(nil) // No term, no error.
	for _, resource := range defaults {
		if !s.on(resource) {
			terms = append(terms, "-"+resource)
		}
	}
	return terms
}

// demanded returns the resources that were switched on by name, which the hub must serve.
func (s switches) demanded() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.said)), func(key string) bool { return !s.said[key] || key == serviceDNS })
}

// applyToDNS empties the settings if service DNS is off, and otherwise checks them and the provider's file.
func (s switches) applyToDNS(settings *dns.Settings) error {
	if !s.on(serviceDNS) || !s.on(kinds.Services) {
		*settings = dns.Settings{}
		return nil
	}
	if settings.Provider == "" {
		if s.said[serviceDNS] {
			return errors.New("--controllers switches on service-dns, which needs --dns-provider")
		}
		return nil
	}
	if err := settings.Validate(); err != nil {
		return err
	}
	_, err := settings.Load()
	return err
}
