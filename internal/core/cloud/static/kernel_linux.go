package static

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

const (
	// protocol marks the provider's routes. It lists and deletes no others.
	protocol = 102
	// metric ranks them below a network plugin's own route to the same range, which at the default they would collide with.
	metric = 2048
)

func (r routing) table() int { return int(cmp.Or(r.Table, syscall.RT_TABLE_MAIN)) }

func (r routing) route(h hop) *netlink.Route {
	return &netlink.Route{
		Dst: &net.IPNet{IP: h.destination.Addr().AsSlice(), Mask: net.CIDRMask(h.destination.Bits(), h.destination.Addr().BitLen())},
		Gw:  h.gateway.AsSlice(), Table: r.table(), Protocol: protocol, Priority: metric,
	}
}

func (r routing) withKernel(request func(*netlink.Handle) error) (err error) {
	namespace := netns.None()
	if r.Namespace != "" {
		if namespace, err = netns.GetFromPath(r.Namespace); err != nil {
			return fmt.Errorf("open network namespace %s: %w", r.Namespace, err)
		}
		defer namespace.Close()
	}
	kernel, err := netlink.NewHandleAt(namespace, syscall.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("reach the kernel's routes: %w", err)
	}
	defer kernel.Close()
	err = request(kernel)
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w; the process needs CAP_NET_ADMIN", err)
	}
	return err
}

func (r routing) list() (hops []hop, _ error) {
	var routes []netlink.Route
	err := r.withKernel(func(kernel *netlink.Handle) (err error) {
		ours := &netlink.Route{Table: r.table(), Protocol: protocol}
		routes, err = kernel.RouteListFiltered(netlink.FAMILY_ALL, ours, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
		return err
	})
	for _, route := range routes {
		if destination, err := netip.ParsePrefix(route.Dst.String()); err == nil && route.Priority == metric {
			gateway, _ := netip.AddrFromSlice(route.Gw)
			hops = append(hops, hop{destination, gateway.Unmap()})
		}
	}
	return hops, err
}

// add fails if another's route has the same destination and metric.
func (r routing) add(h hop) error {
	return r.withKernel(func(kernel *netlink.Handle) error { return kernel.RouteAdd(r.route(h)) })
}

func (r routing) remove(h hop) error {
	if err := r.withKernel(func(kernel *netlink.Handle) error { return kernel.RouteDel(r.route(h)) }); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
