package flags

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/federation/dns"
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

// Federation holds those of federation's settings that every command takes.
type Federation struct {
	config.FederationSettings
	flags *pflag.FlagSet
}

// Add defines the flags.
func (f *Federation) Add(fs *pflag.FlagSet, defaultHub string) {
	f.flags = fs
	fs.StringVar(&f.Hub, "hub", "", fmt.Sprintf("shared federates the objects labelled flyball.io/federate=true, and dedicated all (default %q)", defaultHub))
	fs.StringSliceVar(&f.Kinds, "federate", nil, "further resources to federate, such as statefulsets.apps; -NAME leaves out a default one")
	fs.BoolVar(&f.Adopt, "adopt", false, "let copies take over members' own objects of the same name")
	fs.DurationVar(&f.FailoverAfter.Duration, "failover-after", 0, fmt.Sprintf("how long a member is unready before its replicas start elsewhere (default %v)", config.DefaultFailoverAfter))
	fs.StringVar(&f.Gateway.Listen, "gateway-listen", "", "address, such as :8443, at which members' agents connect (default none)")
	fs.StringVar(&f.Gateway.Advertise, "gateway-advertise", "", "where the hub's other processes reach this one's --gateway-listen (default this machine's address)")
	addDNSFlags(fs, &f.DNS)
}

// Override applies the flags that were given.
func (f *Federation) Override(s *config.FederationSettings) {
	Override(f.flags, "hub", &s.Hub, f.Hub)
	Override(f.flags, "adopt", &s.Adopt, f.Adopt)
	Override(f.flags, "failover-after", &s.FailoverAfter, f.FailoverAfter)
	Override(f.flags, "federate", &s.Kinds, f.Kinds)
	Override(f.flags, "gateway-listen", &s.Gateway.Listen, f.Gateway.Listen)
	Override(f.flags, "gateway-advertise", &s.Gateway.Advertise, f.Gateway.Advertise)
	Override(f.flags, "dns-provider", &s.DNS.Provider, f.DNS.Provider)
	Override(f.flags, "dns-provider-config", &s.DNS.ProviderConfig, f.DNS.ProviderConfig)
	Override(f.flags, "federation-name", &s.DNS.Federation, f.DNS.Federation)
	Override(f.flags, "zone-name", &s.DNS.ZoneName, f.DNS.ZoneName)
	Override(f.flags, "zone-id", &s.DNS.ZoneID, f.DNS.ZoneID)
	Override(f.flags, "service-dns-suffix", &s.DNS.Suffix, f.DNS.Suffix)
	Override(f.flags, "dns-owner-id", &s.DNS.Owner, f.DNS.Owner)
	Override(f.flags, "dns-refresh-period", &s.DNS.RefreshPeriod, f.DNS.RefreshPeriod)
}
