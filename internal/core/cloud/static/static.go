// Package static is a cloud provider for bare metal. Its machines, zones and address pools come from a
// file, and its routes go into a Linux kernel's table.
package static

import (
	"context"
	"fmt"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// Name is the provider's.
const Name = "static"

// Provider follows its file as it changes. While that is bad, every call fails and says why.
type Provider struct {
	path    string
	clients cloudprovider.ControllerClientBuilder

	mu      sync.Mutex
	version os.FileInfo
	current *inventory
}

// Open reads the file.
func Open(path string) (*Provider, error) {
	p := &Provider{path: path}
	if _, err := p.inventory(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Provider) inventory() (*inventory, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, err := os.Stat(p.path)
	if err != nil {
		return nil, err
	}
	if last := p.version; last == nil || !os.SameFile(last, now) || !last.ModTime().Equal(now.ModTime()) || last.Size() != now.Size() {
		inv, err := load(p.path)
		if err != nil {
			return nil, err
		}
		p.version = now
		p.current = inv
	}
	return p.current, nil
}

// Initialize starts nothing.
func (p *Provider) Initialize(clients cloudprovider.ControllerClientBuilder, _ <-chan struct{}) {
	p.clients = clients
}

// ProviderName returns Name.
func (p *Provider) ProviderName() string { return Name }

// HasClusterID is true, since the file describes one cluster.
func (p *Provider) HasClusterID() bool { return true }

// LoadBalancer is served if the file has pools. Each result starts with no memory, so that a controller
// which regains its claim learns what others have handed out since.
func (p *Provider) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	inv, err := p.inventory()
	return &balancer{provider: p, allocations: newAllocations()}, err != nil || len(inv.pools) > 0
}

// Routes is served if the file asks for it.
func (p *Provider) Routes() (cloudprovider.Routes, bool) {
	inv, err := p.inventory()
	return router{p}, err != nil || inv.routing != nil
}

// InstancesV2 is always served.
func (p *Provider) InstancesV2() (cloudprovider.InstancesV2, bool) { return p, true }

// Instances is superseded by InstancesV2.
func (p *Provider) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (p *Provider) Zones() (cloudprovider.Zones, bool) { return nil, false }

// Clusters is not served.
func (p *Provider) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

func providerID(node *corev1.Node) string { return Name + "://" + node.Name }

// InstanceExists is false only for a Node that this provider initialised and the file no longer has.
func (p *Provider) InstanceExists(_ context.Context, node *corev1.Node) (bool, error) {
	inv, err := p.inventory()
	if err != nil {
		return false, err
	}
	_, listed := inv.machines[node.Name]
	return listed || node.Spec.ProviderID != providerID(node), nil
}

// InstanceShutdown is what the file says.
func (p *Provider) InstanceShutdown(_ context.Context, node *corev1.Node) (bool, error) {
	inv, err := p.inventory()
	return err == nil && inv.machines[node.Name].shutdown, err
}

// InstanceMetadata finds the Node by its name.
func (p *Provider) InstanceMetadata(_ context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	inv, err := p.inventory()
	if err != nil {
		return nil, err
	}
	m, err := p.machine(inv, node.Name)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{ProviderID: providerID(node), InstanceType: m.instanceType, NodeAddresses: m.addresses(), Zone: m.zone, Region: m.region}, nil
}

func (p *Provider) machine(inv *inventory, name string) (machine, error) {
	m, listed := inv.machines[name]
	if !listed {
		return m, fmt.Errorf("%w: %s has no node %s", cloudprovider.InstanceNotFound, p.path, name)
	}
	return m, nil
}
