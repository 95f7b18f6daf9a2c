// Package coredns keeps records in etcd, where CoreDNS's etcd plugin reads them.
package coredns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Config is the provider's file.
type Config struct {
	Endpoints string `gcfg:"etcd-endpoints"`
	Zones     string `gcfg:"zones"`
	CertFile  string `gcfg:"etcd-cert-file"`
	KeyFile   string `gcfg:"etcd-key-file"`
	CAFile    string `gcfg:"etcd-ca-file"`
	// Servers is for other readers of the file.
	Servers string `gcfg:"coredns-endpoints"`
}

// Load reads and checks the file.
func Load(path string) (Config, error) {
	c, err := zone.ReadConfig[Config](path, zone.KnownKeysOnly)
	switch {
	case err != nil:
		return c, err
	case len(items(c.Endpoints)) == 0 || len(items(c.Zones)) == 0:
		return c, errors.New("[Global] needs etcd-endpoints and zones")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return c, errors.New("etcd-cert-file and etcd-key-file go together")
	}
	return c, nil
}

func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// Connect is a zone.Connector.
func (c Config) Connect(ctx context.Context) (zone.Provider, error) {
	config := clientv3.Config{Context: ctx, Endpoints: items(c.Endpoints), Logger: zap.NewNop(), DialKeepAliveTime: 30 * time.Second, DialKeepAliveTimeout: requestTimeout}
	var err error
	if c.CertFile != "" || c.CAFile != "" {
		if config.TLS, err = (transport.TLSInfo{CertFile: c.CertFile, KeyFile: c.KeyFile, TrustedCAFile: c.CAFile}).ClientConfig(); err != nil {
			return nil, fmt.Errorf("load the certificates for etcd: %w", err)
		}
	}
	p := &provider{}
	for i, name := range items(c.Zones) {
		p.zones = append(p.zones, zone.Zone{ID: strconv.Itoa(i), Name: zone.Canonical(name)})
	}
	if p.etcd, err = clientv3.New(config); err != nil {
		return nil, fmt.Errorf("connect to etcd: %w", err)
	}
	return p, nil
}

const (
	pageSize = 250
	// requestTimeout is needed because the client waits for a server for as long as it may.
	requestTimeout = 15 * time.Second
)

type provider struct {
	etcd  *clientv3.Client
	zones []zone.Zone
}

func (p *provider) Close() { _ = p.etcd.Close() }

// Limits keep a transaction within etcd's 128 operations. etcd has no rate to keep to, so batches would gain nothing.
func (p *provider) Limits() zone.Limits {
	return zone.Limits{Values: 30, Writers: 16, Wildcards: []string{"any", "*"}}
}

func (p *provider) Zones(context.Context) ([]zone.Zone, error) { return p.zones, nil }

func (p *provider) Create(context.Context, string) (zone.Zone, error) {
	return zone.Zone{}, errors.New("CoreDNS's zones cannot be created: add it to the Corefile and to zones in --dns-provider-config")
}

func (p *provider) List(ctx context.Context, _ zone.Zone, domain string) ([]zone.Set, error) {
	sets, _, err := p.read(ctx, domain)
	return slices.DeleteFunc(sets, func(s zone.Set) bool { return !zone.Below(s.Name, domain) }), err
}

// span returns the range of keys for a name and those below it. It also takes in siblings such as
// "web-2" for "web", which sort before "web/".
func span(name string) (from, to string) {
	return pathOf(name), clientv3.GetPrefixRangeEnd(pathOf(name) + "/")
}

// read returns the sets in the name's span, as of one revision.
func (p *provider) read(ctx context.Context, name string) (sets []zone.Set, revision int64, _ error) {
	var found collection
	for from, to := span(name); ; {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := p.etcd.Get(ctx, from, clientv3.WithRange(to), clientv3.WithLimit(pageSize), clientv3.WithRev(revision))
		cancel()
		if err != nil {
			return nil, 0, fmt.Errorf("read from etcd at %s: %w", strings.Join(p.etcd.Endpoints(), ", "), err)
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			found.add(string(kv.Key), kv.Value)
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return found.sets, revision, nil
		}
	}
}

func (p *provider) Apply(ctx context.Context, _ zone.Zone, steps []zone.Step) error {
	var unchanged []clientv3.Cmp
	var ops []clientv3.Op
	held := map[string][]zone.Set{}
	for _, step := range steps {
		name := step.Subject().Name
		if _, read := held[name]; !read {
			sets, revision, err := p.read(ctx, name)
			if err != nil {
				return err
			}
			held[name] = slices.DeleteFunc(sets, func(s zone.Set) bool { return s.Name != name })
			unchanged = append(unchanged,
				clientv3.Compare(clientv3.ModRevision(pathOf(name)), "<", revision+1),
				clientv3.Compare(clientv3.ModRevision(pathOf(name)+"/"), "<", revision+1).WithPrefix())
		}
		rest, fits := checkStep(held[name], step)
		if !fits {
			return fmt.Errorf("%w at %s %s", zone.ErrConflict, name, step.Subject().Type)
		}
		held[name] = rest
		ops = append(ops, operations(step)...)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := p.etcd.Txn(ctx).If(unchanged...).Then(ops...).Commit()
	if err != nil {
		return fmt.Errorf("write to etcd: %w", err)
	}
	if !result.Succeeded {
		return zone.ErrConflict
	}
	return nil
}

// checkStep reports whether the step fits the sets that a name holds, and returns those sets less any that the step deletes.
// etcd itself knows nothing of sets.
func checkStep(held []zone.Set, step zone.Step) ([]zone.Set, bool) {
	if step.Old == nil {
		return held, !slices.ContainsFunc(held, func(s zone.Set) bool {
			return s.Type == step.New.Type || s.Type == zone.CNAME || step.New.Type == zone.CNAME
		})
	}
	i := slices.IndexFunc(held, step.Old.Same)
	if i < 0 {
		return nil, false
	}
	if step.New == nil {
		held = slices.Delete(held, i, i+1)
	}
	return held, true
}

// operations touches each key once, as a transaction must.
func operations(step zone.Step) (ops []clientv3.Op) {
	wanted := entries(step.New)
	for key := range entries(step.Old) {
		if _, stays := wanted[key]; !stays {
			ops = append(ops, clientv3.OpDelete(key))
		}
	}
	for key, value := range wanted {
		ops = append(ops, clientv3.OpPut(key, value))
	}
	return ops
}
