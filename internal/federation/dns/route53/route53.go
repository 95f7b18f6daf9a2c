// Package route53 keeps records in Amazon Route 53.
package route53

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Config is the provider's file, which has no keys of its own.
type Config struct{}

// Load checks the file, if there is one.
func Load(path string) (Config, error) { return zone.ReadConfig[Config](path, zone.AnyKeys) }

// Connect is a zone.Connector on the default credential chain.
func (Config) Connect(ctx context.Context) (zone.Provider, error) {
	// The service is global: a region only chooses the partition.
	account, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	return New(account), nil
}

// New returns a provider for the account.
func New(account aws.Config) zone.Provider {
	return &provider{api: sdk.NewFromConfig(account, withinRate)}
}

type provider struct{ api *sdk.Client }

func (p *provider) Close() {}

// Limits has one writer, as the service refuses a change while it works on the last.
func (p *provider) Limits() zone.Limits {
	return zone.Limits{Values: 200, Batch: zone.Size{Additions: 1000, Deletions: 1000, Values: 1000, Bytes: 32000}, Writers: 1}
}

func zoneOf(z *types.HostedZone) zone.Zone {
	return zone.Zone{ID: strings.TrimPrefix(aws.ToString(z.Id), "/hostedzone/"), Name: zone.Canonical(aws.ToString(z.Name))}
}

func (p *provider) Zones(ctx context.Context) (zones []zone.Zone, _ error) {
	from := &sdk.ListHostedZonesInput{}
	for {
		page, err := patiently(ctx, p.api.ListHostedZones, from)
		if err != nil {
			return nil, err
		}
		for _, z := range page.HostedZones {
			zones = append(zones, zoneOf(&z))
		}
		if !page.IsTruncated {
			return zones, nil
		}
		from.Marker = page.NextMarker
	}
}

func (p *provider) Create(ctx context.Context, name string) (zone.Zone, error) {
	made, err := patiently(ctx, p.api.CreateHostedZone, &sdk.CreateHostedZoneInput{Name: &name, CallerReference: new("flyball-" + rand.Text())})
	if err != nil {
		return zone.Zone{}, err
	}
	return zoneOf(made.HostedZone), nil
}

func (p *provider) List(ctx context.Context, z zone.Zone, domain string) (sets []zone.Set, _ error) {
	from := &sdk.ListResourceRecordSetsInput{HostedZoneId: &z.ID, StartRecordName: new(domain + ".")}
	for {
		page, err := patiently(ctx, p.api.ListResourceRecordSets, from)
		if err != nil {
			return nil, err
		}
		for _, listed := range page.ResourceRecordSets {
			if s := setOf(listed); zone.Below(s.Name, domain) {
				sets = append(sets, s)
			} else if s.Name != domain {
				return sets, nil // Names are sorted by their reversed labels, so the domain's have ended.
			}
		}
		if !page.IsTruncated {
			return sets, nil
		}
		from.StartRecordName, from.StartRecordType, from.StartRecordIdentifier = page.NextRecordName, page.NextRecordType, page.NextRecordIdentifier
	}
}

func setOf(listed types.ResourceRecordSet) zone.Set {
	var data []string
	for _, r := range listed.ResourceRecords {
		data = append(data, aws.ToString(r.Value))
	}
	s := zone.Parse(aws.ToString(listed.Name), zone.Type(listed.Type), aws.ToInt64(listed.TTL), data)
	s.Special = listed.AliasTarget != nil || listed.SetIdentifier != nil || listed.HealthCheckId != nil || listed.TrafficPolicyInstanceId != nil
	return s
}

func change(action types.ChangeAction, s *zone.Set) types.Change {
	set := &types.ResourceRecordSet{Name: new(s.Name + "."), Type: types.RRType(s.Type), TTL: &s.TTL}
	for _, value := range s.Stored {
		set.ResourceRecords = append(set.ResourceRecords, types.ResourceRecord{Value: &value})
	}
	return types.Change{Action: action, ResourceRecordSet: set}
}

// Apply never sends UPSERT, which would overwrite a set without checking what it holds.
func (p *provider) Apply(ctx context.Context, z zone.Zone, steps []zone.Step) error {
	var batch types.ChangeBatch
	for _, step := range steps {
		if step.Old != nil {
			batch.Changes = append(batch.Changes, change(types.ChangeActionDelete, step.Old))
		}
		if step.New != nil {
			step.New.Stored = zone.Spell(*step.New)
			batch.Changes = append(batch.Changes, change(types.ChangeActionCreate, step.New))
		}
	}
	_, err := p.api.ChangeResourceRecordSets(ctx, &sdk.ChangeResourceRecordSetsInput{HostedZoneId: &z.ID, ChangeBatch: &batch})
	return classify(err)
}
