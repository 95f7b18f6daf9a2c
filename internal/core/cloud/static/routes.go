package static

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// router sends each pod range to its machine's first internal address of the same family.
type router struct{ provider *Provider }

// hop is one of the provider's routes in the kernel.
type hop struct {
	destination netip.Prefix
	gateway     netip.Addr
}

func (inv *inventory) gateway(node string, ipv6 bool) (netip.Addr, bool) {
	internal := inv.machines[node].internal
	if i := slices.IndexFunc(internal, func(ip netip.Addr) bool { return ip.Is6() == ipv6 }); i >= 0 {
		return internal[i], true
	}
	return netip.Addr{}, false
}

func (r router) inventory() (*inventory, error) {
	inv, err := r.provider.inventory()
	if err == nil && inv.routing == nil {
		return nil, fmt.Errorf("%s no longer asks for routes; restart to leave them alone", r.provider.path)
	}
	return inv, err
}

// ListRoutes names each route by its gateway. One whose gateway is no machine's is a black hole.
func (r router) ListRoutes(context.Context, string) (routes []*cloudprovider.Route, _ error) {
	inv, err := r.inventory()
	if err != nil {
		return nil, err
	}
	hops, err := inv.routing.list()
	for _, h := range hops {
		node := inv.owners[h.gateway]
		gateway, ok := inv.gateway(node, h.gateway.Is6())
		routes = append(routes, &cloudprovider.Route{
			Name: h.gateway.String(), TargetNode: types.NodeName(node), DestinationCIDR: h.destination.String(), Blackhole: !ok || gateway != h.gateway,
		})
	}
	return routes, err
}

func (r router) CreateRoute(_ context.Context, _, _ string, route *cloudprovider.Route) error {
	inv, err := r.inventory()
	if err != nil {
		return err
	}
	node := string(route.TargetNode)
	if _, err := r.provider.machine(inv, node); err != nil {
		return err
	}
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil {
		return err
	}
	gateway, ok := inv.gateway(node, destination.Addr().Is6())
	if !ok {
		return fmt.Errorf("%s gives node %s no internal address of that IP family", r.provider.path, node)
	}
	if err := inv.routing.add(hop{destination.Masked(), gateway}); err != nil {
		return fmt.Errorf("gateway %s: %w", gateway, err)
	}
	return nil
}

func (r router) DeleteRoute(_ context.Context, _ string, route *cloudprovider.Route) error {
	inv, err := r.inventory()
	if err != nil {
		return err
	}
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil {
		return err
	}
	gateway, _ := netip.ParseAddr(route.Name) // A route without one is matched by its destination.
	return inv.routing.remove(hop{destination, gateway})
}
