package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/suggest"
	"github.com/flyball-io/flyball/internal/federation/dns/azuredns"
	"github.com/flyball-io/flyball/internal/federation/dns/clouddns"
	"github.com/flyball-io/flyball/internal/federation/dns/coredns"
	"github.com/flyball-io/flyball/internal/federation/dns/route53"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Settings say where the names go. The JSON keys are those of the config file.
type Settings struct {
	// Provider switches service DNS on: --dns-provider.
	Provider string `json:"provider,omitempty"`
	// ProviderConfig is the path of its INI file: --dns-provider-config.
	ProviderConfig string `json:"providerConfig,omitempty"`
	// Federation is a label in every name: --federation-name.
	Federation string `json:"federationName,omitempty"`
	// ZoneName chooses the zone: --zone-name.
	ZoneName string `json:"zoneName,omitempty"`
	// ZoneID chooses it by the provider's ID: --zone-id.
	ZoneID string `json:"zoneID,omitempty"`
	// Suffix ends every name: --service-dns-suffix, the zone's name.
	Suffix string `json:"suffix,omitempty"`
	// Owner goes in the ownership records: --dns-owner-id, the UID of the hub's kube-system namespace.
	Owner string `json:"ownerID,omitempty"`
	// RefreshPeriod is how often the zone is read and host names are resolved: --dns-refresh-period, 1m.
	RefreshPeriod metav1.Duration `json:"refreshPeriod,omitzero"`
}

var loaders = map[string]func(path string) (zone.Connector, error){
	"aws-route53":     func(path string) (zone.Connector, error) { c, err := route53.Load(path); return c.Connect, err },
	"azure-azuredns":  func(path string) (zone.Connector, error) { c, err := azuredns.Load(path); return c.Connect, err },
	"coredns":         func(path string) (zone.Connector, error) { c, err := coredns.Load(path); return c.Connect, err },
	"google-clouddns": func(path string) (zone.Connector, error) { c, err := clouddns.Load(path); return c.Connect, err },
}

// Providers returns the names that Settings.Provider takes.
func Providers() []string { return slices.Sorted(maps.Keys(loaders)) }

var ownerPattern = regexp.MustCompile(`^[-A-Za-z0-9._]{0,128}$`)

// Validate checks all but the provider's file, which need not be where the settings are read.
func (s Settings) Validate() error {
	name, suffix := zone.Canonical(s.ZoneName), zone.Canonical(s.Suffix)
	switch {
	case s.Provider == "":
		return nil
	case loaders[s.Provider] == nil:
		return fmt.Errorf("--dns-provider: %w", suggest.Unknown("provider", s.Provider, Providers()))
	case s.Federation == "":
		return errors.New("--dns-provider needs --federation-name")
	case s.ZoneName == "" && s.ZoneID == "":
		return errors.New("--dns-provider needs --zone-name or --zone-id")
	case !ownerPattern.MatchString(s.Owner):
		return errors.New("--dns-owner-id must be at most 128 letters, digits, dots, hyphens and underscores")
	case s.RefreshPeriod.Duration < 0:
		return errors.New("--dns-refresh-period must not be negative")
	}
	if err := checkLabels(strings.ToLower(s.Federation)); err != nil {
		return fmt.Errorf("--federation-name: %w", err)
	}
	if err := checkLabels(strings.Split(name, ".")...); s.ZoneName != "" && err != nil {
		return fmt.Errorf("--zone-name: %w", err)
	}
	if err := checkLabels(strings.Split(suffix, ".")...); s.Suffix != "" && err != nil {
		return fmt.Errorf("--service-dns-suffix: %w", err)
	}
	if name == "" {
		return nil
	}
	_, err := s.suffixIn(name)
	return err
}

func (s Settings) suffixIn(zoneName string) (string, error) {
	suffix := cmp.Or(zone.Canonical(s.Suffix), zoneName)
	if suffix != zoneName && !zone.Below(suffix, zoneName) {
		return "", fmt.Errorf("--service-dns-suffix: %s is not in the zone %s", suffix, zoneName)
	}
	return suffix, nil
}

// Load reads the provider's file, and contacts nothing.
func (s Settings) Load() (zone.Connector, error) {
	load, known := loaders[s.Provider]
	if !known {
		return nil, fmt.Errorf("--dns-provider must be one of %s", strings.Join(Providers(), ", "))
	}
	connect, err := load(s.ProviderConfig)
	if err != nil {
		return nil, fmt.Errorf("--dns-provider-config for %s: %w", s.Provider, err)
	}
	return connect, nil
}

// Connect is the zone.Connector of the named provider.
func (s Settings) Connect(ctx context.Context) (zone.Provider, error) {
	connect, err := s.Load()
	if err != nil {
		return nil, err
	}
	return connect(ctx)
}
