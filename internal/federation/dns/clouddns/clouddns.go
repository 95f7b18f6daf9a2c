// Package clouddns keeps records in Google Cloud DNS.
package clouddns

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"golang.org/x/time/rate"
	sdk "google.golang.org/api/dns/v1"
	"google.golang.org/api/option"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// changesPerSecond lets changes gather into batches. The service's own rate is a quota of each project.
const changesPerSecond = 2

// New returns a provider for the project.
func New(ctx context.Context, project string, options ...option.ClientOption) (zone.Provider, error) {
	api, err := sdk.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	return &provider{api: api, project: project, changes: rate.NewLimiter(changesPerSecond, 1)}, nil
}

type provider struct {
	api     *sdk.Service
	project string
	changes *rate.Limiter
}

func (p *provider) Close() {}

// Limits are the defaults of the project's quotas. None of them counts a change's values, which have a byte at least.
func (p *provider) Limits() zone.Limits {
	const bytes = 100_000
	return zone.Limits{Values: 100, Batch: zone.Size{Additions: 1000, Deletions: 1000, Values: bytes, Bytes: bytes}, Writers: 1}
}

func zoneOf(z *sdk.ManagedZone) zone.Zone {
	return zone.Zone{ID: strconv.FormatUint(z.Id, 10), Name: zone.Canonical(z.DnsName), Handle: z.Name}
}

func (p *provider) Zones(ctx context.Context) (zones []zone.Zone, _ error) {
	for call := p.api.ManagedZones.List(p.project).Context(ctx); ; {
		page, err := patiently(ctx, call.Do)
		if err != nil {
			return nil, err
		}
		for _, z := range page.ManagedZones {
			zones = append(zones, zoneOf(z))
		}
		if page.NextPageToken == "" {
			return zones, nil
		}
		call.PageToken(page.NextPageToken)
	}
}

func (p *provider) Create(ctx context.Context, name string) (zone.Zone, error) {
	// A resource name starts with a letter and has at most 63 letters, digits and hyphens.
	handle := fmt.Sprintf("flyball-%.40s-%08x", strings.ReplaceAll(name, ".", "-"), crc32.ChecksumIEEE([]byte(name)))
	wanted := &sdk.ManagedZone{Name: handle, DnsName: name + ".", Description: "Federated Services"}
	made, err := patiently(ctx, p.api.ManagedZones.Create(p.project, wanted).Context(ctx).Do)
	if err != nil {
		return zone.Zone{}, err
	}
	return zoneOf(made), nil
}

func (p *provider) List(ctx context.Context, z zone.Zone, domain string) (sets []zone.Set, _ error) {
	for call := p.api.ResourceRecordSets.List(p.project, z.Handle).Context(ctx); ; {
		page, err := patiently(ctx, call.Do)
		if err != nil {
			return nil, err
		}
		for _, listed := range page.Rrsets {
			if s := zone.Parse(listed.Name, zone.Type(listed.Type), listed.Ttl, listed.Rrdatas); zone.Below(s.Name, domain) {
				s.Special = listed.RoutingPolicy != nil
				sets = append(sets, s)
			}
		}
		if page.NextPageToken == "" {
			return sets, nil
		}
		call.PageToken(page.NextPageToken)
	}
}

func rrset(s *zone.Set) *sdk.ResourceRecordSet {
	return &sdk.ResourceRecordSet{Name: s.Name + ".", Type: string(s.Type), Ttl: s.TTL, Rrdatas: s.Stored, ForceSendFields: []string{"Ttl"}}
}

func (p *provider) Apply(ctx context.Context, z zone.Zone, steps []zone.Step) error {
	var change sdk.Change
	for _, step := range steps {
		if step.Old != nil {
			change.Deletions = append(change.Deletions, rrset(step.Old))
		}
		if step.New != nil {
			step.New.Stored = zone.Spell(*step.New)
			change.Additions = append(change.Additions, rrset(step.New))
		}
	}
	if err := p.changes.Wait(ctx); err != nil {
		return err
	}
	_, err := send(ctx, p.api.Changes.Create(p.project, z.Handle, &change).Context(ctx).Do)
	return err
}
