package realnodes

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	bridgeName = "bridge"
	nodeLink   = "eth0"
)

func createBridge() error {
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName}}); err != nil {
		return fmt.Errorf("the kernel cannot make a bridge: %w", err)
	}
	return bringUp(bridgeName, routerAddress.Addr())
}

// bringUp gives the caller's network namespace its address on the link, its loopback, and forwarding.
func bringUp(name string, address netip.Addr) error {
	for _, name := range []string{"lo", name} {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}); err != nil {
			return fmt.Errorf("bring %s up: %w", name, err)
		}
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	network := &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(routerAddress.Bits(), 32)}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: network}); err != nil {
		return fmt.Errorf("give %s its address: %w", name, err)
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

// plugIn joins the network namespace of the process to the bridge.
func (n node) plugIn(pid int) error {
	// The kernel removes the link of an earlier boot in its own time.
	if old, err := netlink.LinkByName(n.name()); err == nil {
		_ = netlink.LinkDel(old)
	}
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.MasterIndex, attributes.Flags = n.name(), bridge.Attrs().Index, net.FlagUp
	veth := netlink.NewVeth(attributes)
	// With a fixed hardware address, what the neighbours remember of the node holds after its next boot.
	veth.PeerName, veth.PeerNamespace, veth.PeerHardwareAddr = nodeLink, netlink.NsPid(pid), net.HardwareAddr{2, 0, 0, 0, 0, byte(n.number)}
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("the kernel cannot make a veth pair: %w", err)
	}
	return nil
}

// connect sets up the node's network from inside.
func (n node) connect() error {
	if err := bringUp(nodeLink, n.address()); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{Gw: routerAddress.Addr().AsSlice()})
}

// routePods sends each Node's pod range to that node, as a cloud's network would.
func (c *cluster) routePods(ctx context.Context) {
	for ctx.Err() == nil {
		// The API server is away at first, and during upgrades. The routes stay meanwhile.
		_ = c.syncRoutes(ctx)
		time.Sleep(time.Second)
	}
}

func (c *cluster) syncRoutes(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", c.node(1).path(adminConf))
	if err != nil {
		return err
	}
	config.Timeout = 5 * time.Second
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return err
	}
	list, err := client.Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	for _, object := range list.Items {
		n, err := c.named(object.Name)
		if err != nil {
			continue // Someone made a Node that has no machine.
		}
		_, pods, err := net.ParseCIDR(object.Spec.PodCIDR)
		if err != nil {
			continue // It has no range yet.
		}
		if err := netlink.RouteReplace(&netlink.Route{Dst: pods, Gw: n.address().AsSlice()}); err != nil {
			return err
		}
	}
	return nil
}
