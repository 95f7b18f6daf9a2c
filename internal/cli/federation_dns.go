package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/kinds"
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
