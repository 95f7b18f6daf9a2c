package flags

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/manager"
)

func addDNSFlags(fs *pflag.FlagSet, s *dns.Settings) {
	fs.StringVar(&s.Provider, "dns-provider", "", "switches service DNS on: "+strings.Join(dns.Providers(), ", "))
	fs.StringVar(&s.ProviderConfig, "dns-provider-config", "", "the DNS provider's INI file")
	fs.StringVar(&s.Federation, "federation-name", "", "a label in every DNS name")
	fs.StringVar(&s.ZoneName, "zone-name", "", "the DNS zone, which is created if it is missing")
	fs.StringVar(&s.ZoneID, "zone-id", "", "the provider's ID of the DNS zone")
	fs.StringVar(&s.Suffix, "service-dns-suffix", "", "the end of every DNS name (default the zone's name)")
	fs.StringVar(&s.Owner, "dns-owner-id", "", "the owner in DNS ownership records (default the UID of the hub's kube-system namespace)")
	fs.DurationVar(&s.RefreshPeriod.Duration, "dns-refresh-period", 0, fmt.Sprintf("how often the DNS zone is read and host names are resolved (default %v)", dns.DefaultRefreshPeriod))
}

func overrideDNS(s *dns.Settings, flags dns.Settings) {
	*s = dns.Settings{
		Provider: cmp.Or(flags.Provider, s.Provider), ProviderConfig: cmp.Or(flags.ProviderConfig, s.ProviderConfig),
		Federation: cmp.Or(flags.Federation, s.Federation), Suffix: cmp.Or(flags.Suffix, s.Suffix),
		ZoneName: cmp.Or(flags.ZoneName, s.ZoneName), ZoneID: cmp.Or(flags.ZoneID, s.ZoneID),
		Owner: cmp.Or(flags.Owner, s.Owner), RefreshPeriod: cmp.Or(flags.RefreshPeriod, s.RefreshPeriod),
	}
}

// Federation are those of federation's settings that every command takes.
type Federation struct{ manager.FederationSettings }

func (f *Federation) Add(fs *pflag.FlagSet, defaultHub string) {
	fs.StringVar(&f.Hub, "hub", "", fmt.Sprintf("shared federates the objects labelled flyball.io/federate=true, and dedicated all (default %q)", defaultHub))
	fs.StringSliceVar(&f.Kinds, "federate", nil, "further resources to federate, such as statefulsets.apps; -NAME leaves out a default one")
	fs.BoolVar(&f.Adopt, "adopt", false, "let copies take over members' own objects of the same name")
	fs.DurationVar(&f.FailoverAfter.Duration, "failover-after", 0, fmt.Sprintf("how long a member is unready before its replicas start elsewhere (default %v)", manager.DefaultFailoverAfter))
	addDNSFlags(fs, &f.DNS)
}

func (f *Federation) Override(s *manager.FederationSettings) {
	s.Hub, s.Adopt, s.FailoverAfter = cmp.Or(f.Hub, s.Hub), f.Adopt || s.Adopt, cmp.Or(f.FailoverAfter, s.FailoverAfter)
	s.Kinds = append(s.Kinds, f.Kinds...)
	overrideDNS(&s.DNS, f.DNS)
}
