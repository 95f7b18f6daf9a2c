package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/manager"
)

// federationFlags are those of federation's settings that every command takes.
type federationFlags struct{ manager.FederationSettings }

func (f *federationFlags) add(fs *pflag.FlagSet, defaultHub string) {
	fs.StringVar(&f.Hub, "hub", "", fmt.Sprintf("shared federates the objects labelled flyball.io/federate=true, and dedicated all (default %q)", defaultHub))
	fs.StringSliceVar(&f.Kinds, "federate", nil, "further resources to federate, such as statefulsets.apps; -NAME leaves out a default one")
	fs.BoolVar(&f.Adopt, "adopt", false, "let copies take over members' own objects of the same name")
	fs.DurationVar(&f.FailoverAfter.Duration, "failover-after", 0, fmt.Sprintf("how long a member is unready before its replicas start elsewhere (default %v)", manager.DefaultFailoverAfter))
	addDNSFlags(fs, &f.DNS)
}

func (f *federationFlags) override(s *manager.FederationSettings) {
	s.Hub, s.Adopt, s.FailoverAfter = cmp.Or(f.Hub, s.Hub), f.Adopt || s.Adopt, cmp.Or(f.FailoverAfter, s.FailoverAfter)
	s.Kinds = append(s.Kinds, f.Kinds...)
	overrideDNS(&s.DNS, f.DNS)
}

// serviceDNS is the one key of Federation v1's --controllers that is not a resource.
const serviceDNS = "service-dns"

// switches are the value of that flag, which takes both `secrets=false` and `*,-secrets`.
type switches struct {
	said map[string]bool
	// only means that a list names some and lacks "*".
	only    bool
	unknown []string
}

func parseSwitches(terms []string) switches {
	s, star := switches{said: map[string]bool{}}, false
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
			s.only = s.only || !paired && !minus
		}
	}
	s.only = s.only && !star
	return s
}

func (s switches) on(key string) bool {
	on, said := s.said[key]
	return on || !said && !s.only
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
