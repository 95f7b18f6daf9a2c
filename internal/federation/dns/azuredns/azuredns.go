// Package azuredns keeps records in Azure DNS.
package azuredns

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Config is the provider's file.
type Config struct {
	Subscription  string `gcfg:"subscription-id"`
	Tenant        string `gcfg:"tenant-id"`
	Client        string `gcfg:"client-id"`
	Secret        string `gcfg:"secret"`
	ResourceGroup string `gcfg:"resourceGroup"`
}

// Load reads and checks the file.
func Load(path string) (Config, error) {
	c, err := zone.ReadConfig[Config](path, zone.KnownKeysOnly)
	if err != nil {
		return c, err
	}
	keys := []string{"subscription-id", "tenant-id", "client-id", "secret", "resourceGroup"}
	if i := slices.Index([]string{c.Subscription, c.Tenant, c.Client, c.Secret, c.ResourceGroup}, ""); i >= 0 {
		return c, fmt.Errorf("[Global] needs %s", keys[i])
	}
	return c, nil
}

// Connect is a zone.Connector for the public cloud.
func (c Config) Connect(context.Context) (zone.Provider, error) {
	credential, err := azidentity.NewClientSecretCredential(c.Tenant, c.Client, c.Secret, nil)
	if err != nil {
		return nil, err
	}
	return New(c, credential, azcore.ClientOptions{})
}

// New returns a provider for the config's resource group.
func New(c Config, credential azcore.TokenCredential, options azcore.ClientOptions) (zone.Provider, error) {
	options.Retry.MaxRetries = retries
	options.Retry.MaxRetryDelay = longestRetryAfter
	clients, err := armdns.NewClientFactory(c.Subscription, credential, &arm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return nil, err
	}
	return &provider{group: c.ResourceGroup, zones: clients.NewZonesClient(), sets: clients.NewRecordSetsClient(), rates: newRates()}, nil
}

type provider struct {
	group string
	zones *armdns.ZonesClient
	sets  *armdns.RecordSetsClient
	rates rates
}

func (p *provider) Close() {}

// Limits has the service's default for a set.
func (p *provider) Limits() zone.Limits { return zone.Limits{Values: 20, Writers: writers} }

// brief cuts the SDK's report of many lines down to the code and the status.
func brief(err error) error {
	refusal, refused := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !refused:
		return err
	case refusal.StatusCode == http.StatusPreconditionFailed || refusal.StatusCode == http.StatusConflict:
		return fmt.Errorf("%w: %s", zone.ErrConflict, refusal.ErrorCode)
	}
	return fmt.Errorf("the service answers %d %s", refusal.StatusCode, refusal.ErrorCode)
}

func zoneOf(z *armdns.Zone) zone.Zone {
	name := ptr.Deref(z.Name, "")
	return zone.Zone{ID: name, Name: zone.Canonical(name)}
}

func (p *provider) Zones(ctx context.Context) (zones []zone.Zone, _ error) {
	options := armdns.ZonesClientListByResourceGroupOptions{Top: new(pageSize)}
	for pages := p.zones.NewListByResourceGroupPager(p.group, &options); pages.More(); {
		if err := p.rates.lists.Wait(ctx); err != nil {
			return nil, err
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, brief(err)
		}
		for _, z := range page.Value {
			zones = append(zones, zoneOf(z))
		}
	}
	return zones, nil
}

func (p *provider) Create(ctx context.Context, name string) (zone.Zone, error) {
	made, err := p.zones.CreateOrUpdate(ctx, p.group, name, armdns.Zone{Location: new("global")}, &armdns.ZonesClientCreateOrUpdateOptions{IfNoneMatch: new("*")})
	return zoneOf(&made.Zone), brief(err)
}

func (p *provider) List(ctx context.Context, z zone.Zone, domain string) (sets []zone.Set, _ error) {
	options := armdns.RecordSetsClientListByDNSZoneOptions{Top: new(pageSize)}
	if domain != z.Name {
		options.Recordsetnamesuffix = new(relative(domain, z))
	}
	for pages := p.sets.NewListByDNSZonePager(p.group, z.ID, &options); pages.More(); {
		if err := p.rates.lists.Wait(ctx); err != nil {
			return nil, err
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, brief(err)
		}
		for _, listed := range page.Value {
			if s := setOf(listed, z); zone.Below(s.Name, domain) {
				sets = append(sets, s)
			}
		}
	}
	return sets, nil
}

// Apply makes one request for each step: the service has no batches.
func (p *provider) Apply(ctx context.Context, z zone.Zone, steps []zone.Step) error {
	if err := p.rates.await(ctx, steps); err != nil {
		return err
	}
	for i, step := range steps {
		err := p.applyStep(ctx, z, step)
		if step.Old == nil && errors.Is(err, zone.ErrConflict) {
			return errors.Join(err, p.rollBack(ctx, z, steps[:i]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rollBack deletes what the steps created, lest an ownership record claim the set that got in the way.
func (p *provider) rollBack(ctx context.Context, z zone.Zone, steps []zone.Step) error {
	for _, step := range slices.Backward(steps) {
		if step.Old == nil {
			if err := p.applyStep(ctx, z, zone.Step{Old: step.New}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *provider) applyStep(ctx context.Context, z zone.Zone, step zone.Step) error {
	name := relative(step.Subject().Name, z)
	recordType := armdns.RecordType(step.Subject().Type)
	if step.New == nil {
		_, err := p.sets.Delete(ctx, p.group, z.ID, name, recordType, &armdns.RecordSetsClientDeleteOptions{IfMatch: &step.Old.ETag})
		return brief(err)
	}
	condition := armdns.RecordSetsClientCreateOrUpdateOptions{IfNoneMatch: new("*")}
	if step.Old != nil {
		condition = armdns.RecordSetsClientCreateOrUpdateOptions{IfMatch: &step.Old.ETag}
	}
	written, err := p.sets.CreateOrUpdate(ctx, p.group, z.ID, name, recordType, recordSet(*step.New), &condition)
	step.New.ETag = ptr.Deref(written.Etag, "")
	err = brief(err)
	if step.Old != nil || !errors.Is(err, zone.ErrConflict) {
		return err
	}
	// The SDK repeats a request whose answer was lost, so what is in the way may be this very set.
	if found, getErr := p.sets.Get(ctx, p.group, z.ID, name, recordType, nil); getErr == nil && signed(&found.RecordSet) {
		if s := setOf(&found.RecordSet, z); s.Same(*step.New) {
			step.New.ETag = s.ETag
			return nil
		}
	}
	return err
}
