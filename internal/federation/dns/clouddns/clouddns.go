// Package clouddns keeps records in Google Cloud DNS.
package clouddns

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strconv"
	"strings"

	sdk "google.golang.org/api/dns/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// New returns a provider for the project.
func New(ctx context.Context, project string, options ...option.ClientOption) (zone.Provider, error) {
	api, err := sdk.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	return &provider{api: api, project: project}, nil
}

type provider struct {
	api     *sdk.Service
	project string
}

func (p *provider) Close() {}

// MaxValues is the default of the quota resourceRecordsPerRrset.
func (p *provider) MaxValues() int { return 100 }

// withRetries sends a request again while it is throttled, which the SDK leaves to its caller.
func withRetries[T any](ctx context.Context, send func(...googleapi.CallOption) (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := send()
		if attempt == zone.Attempts || !transient(err) {
			return result, err
		}
		if !signal.Sleep(ctx, zone.Pause(attempt), nil) {
			return result, err
		}
	}
}

func transient(err error) bool {
	refusal, refused := errors.AsType[*googleapi.Error](err)
	return refused && (refusal.Code == http.StatusTooManyRequests || refusal.Code >= http.StatusInternalServerError ||
		hasReason(refusal, "rateLimitExceeded", "userRateLimitExceeded"))
}

func hasReason(refusal *googleapi.Error, reasons ...string) bool {
	return slices.ContainsFunc(refusal.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
}

func zoneOf(z *sdk.ManagedZone) zone.Zone {
	return zone.Zone{ID: strconv.FormatUint(z.Id, 10), Name: zone.Canonical(z.DnsName), Handle: z.Name}
}

func (p *provider) Zones(ctx context.Context) (zones []zone.Zone, _ error) {
	for call := p.api.ManagedZones.List(p.project).Context(ctx); ; {
		page, err := withRetries(ctx, call.Do)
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
	made, err := withRetries(ctx, p.api.ManagedZones.Create(p.project, wanted).Context(ctx).Do)
	if err != nil {
		return zone.Zone{}, err
	}
	return zoneOf(made), nil
}

func (p *provider) List(ctx context.Context, z zone.Zone, domain string) (sets []zone.Set, _ error) {
	for call := p.api.ResourceRecordSets.List(p.project, z.Handle).Context(ctx); ; {
		page, err := withRetries(ctx, call.Do)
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
	_, err := withRetries(ctx, p.api.Changes.Create(p.project, z.Handle, &change).Context(ctx).Do)
	if refusal, refused := errors.AsType[*googleapi.Error](err); refused && hasReason(refusal, "conditionNotMet", "notFound", "alreadyExists", "cnameResourceRecordSetConflict") {
		return fmt.Errorf("%w: %s", zone.ErrConflict, refusal.Message)
	}
	return err
}
