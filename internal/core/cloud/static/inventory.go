package static

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

var fileType = metav1.TypeMeta{APIVersion: "flyball.io/v1alpha1", Kind: "StaticCloud"}

// file is the provider's configuration as it is written.
type file struct {
	metav1.TypeMeta `json:",inline"`
	Zones           []zoneEntry `json:"zones"`
	Nodes           []nodeEntry `json:"nodes"`
	Pools           []poolEntry `json:"pools"`
	Routes          *routing    `json:"routes"`
}

type zoneEntry struct {
	Name   string `json:"name"`
	Region string `json:"region"`
}

type nodeEntry struct {
	Name         string   `json:"name"`
	Zone         string   `json:"zone"`
	InstanceType string   `json:"instanceType"`
	InternalIPs  []string `json:"internalIPs"`
	ExternalIPs  []string `json:"externalIPs"`
	Shutdown     bool     `json:"shutdown"`
}

type poolEntry struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
}

// routing says which of the kernel's tables holds the routes.
type routing struct {
	// Table is its number; 0 means the main one.
	Table uint32 `json:"table"`
	// Namespace is the file of a network namespace; empty means the process's own.
	Namespace string `json:"namespace"`
}

// inventory is the file, checked. It is never changed.
type inventory struct {
	machines map[string]machine
	// owners names the machine of each internal address.
	owners  map[netip.Addr]string
	pools   []pool
	routing *routing
}

type machine struct {
	zone, region, instanceType string
	shutdown                   bool
	internal, external         []netip.Addr
}

func (m machine) addresses() (all []corev1.NodeAddress) {
	for _, ip := range m.internal {
		all = append(all, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()})
	}
	for _, ip := range m.external {
		all = append(all, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: ip.String()})
	}
	return all
}

func load(path string) (*inventory, error) {
	var f file
	if err := document.Load(path, &f); err != nil {
		return nil, err
	}
	inv, err := f.check()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return inv, nil
}

func (f file) check() (*inventory, error) {
	if f.TypeMeta != fileType {
		return nil, fmt.Errorf("apiVersion must be %s and kind %s", fileType.APIVersion, fileType.Kind)
	}
	regions := map[string]string{}
	for i, zone := range f.Zones {
		if _, twice := regions[zone.Name]; twice || zone.Name == "" {
			return nil, fmt.Errorf("zones[%d] needs a name of its own, not %q", i, zone.Name)
		}
		if err := errors.Join(labelValue("name", zone.Name), labelValue("region", zone.Region)); err != nil {
			return nil, fmt.Errorf("zones[%d]: %w", i, err)
		}
		regions[zone.Name] = zone.Region
	}
	inv := &inventory{machines: map[string]machine{}, owners: map[netip.Addr]string{}, routing: f.Routes}
	var err error
	if inv.pools, err = checkPools(f.Pools); err != nil {
		return nil, err
	}
	for i, node := range f.Nodes {
		if _, twice := inv.machines[node.Name]; twice || len(validation.IsDNS1123Subdomain(node.Name)) > 0 {
			return nil, fmt.Errorf("nodes[%d] needs a Node's name of its own, not %q", i, node.Name)
		}
		if err := inv.add(node, regions); err != nil {
			return nil, fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	return inv, nil
}

func labelValue(key, value string) error {
	if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
		return fmt.Errorf("%s %q cannot be a label's value: %s", key, value, problems[0])
	}
	return nil
}

func (inv *inventory) add(node nodeEntry, regions map[string]string) (err error) {
	region, known := regions[node.Zone]
	if !known && node.Zone != "" {
		return suggest.Unknown("zone", node.Zone, slices.Sorted(maps.Keys(regions)))
	}
	if err := labelValue("instanceType", node.InstanceType); err != nil {
		return err
	}
	m := machine{zone: node.Zone, region: region, instanceType: node.InstanceType, shutdown: node.Shutdown}
	if m.internal, err = inv.unpooled(node.InternalIPs); err != nil {
		return fmt.Errorf("internalIPs: %w", err)
	}
	if m.external, err = inv.unpooled(node.ExternalIPs); err != nil {
		return fmt.Errorf("externalIPs: %w", err)
	}
	for _, ip := range m.internal {
		if other, taken := inv.owners[ip]; taken {
			return fmt.Errorf("internalIPs: %s is already node %s's", ip, other)
		}
		inv.owners[ip] = node.Name
	}
	inv.machines[node.Name] = m
	return nil
}

// unpooled parses a machine's addresses, which no Service may be given.
func (inv *inventory) unpooled(texts []string) (ips []netip.Addr, _ error) {
	for _, text := range texts {
		ip, err := parseAddress(text)
		if err != nil {
			return nil, err
		}
		if p, pooled := poolOf(inv.pools, ip); pooled {
			return nil, fmt.Errorf("%s is in pool %s", ip, p.name)
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

func parseAddress(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || ip.Zone() != "" || ip.Is4In6() {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address", text)
	}
	return ip, nil
}
