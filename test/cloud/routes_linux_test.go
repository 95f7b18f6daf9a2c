package cloud

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/flyball-io/flyball/test/testbed"
)

// ownNetwork makes a network namespace with one link, on 192.0.2.0/24 and 2001:db8::/64, and returns its file.
func ownNetwork(t *testing.T) (path string, kernel *netlink.Handle) {
	var namespace netns.NsHandle
	made := make(chan error)
	go func() {
		// The thread is never unlocked, so nothing else runs in the namespace.
		runtime.LockOSThread()
		var err error
		namespace, err = netns.New()
		made <- err
		// Nor does it end: that would kill a sandbox that it happens to have started, by the parent-death signal.
		select {}
	}()
	err := <-made
	if errors.Is(err, syscall.EPERM) {
		t.Skip("making a network namespace needs CAP_SYS_ADMIN; `unshare -Ur go test` gives that")
	}
	testbed.Must(t, err)
	t.Cleanup(func() { namespace.Close() })
	kernel, err = netlink.NewHandleAt(namespace, syscall.NETLINK_ROUTE)
	testbed.Must(t, err)
	t.Cleanup(func() { kernel.Close() })

	link := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	link.Name = "lan"
	testbed.Must(t, kernel.LinkAdd(link))
	testbed.Must(t, kernel.LinkSetUp(link))
	for _, text := range []string{"192.0.2.254/24", "2001:db8::fe/64"} {
		address, err := netlink.ParseAddr(text)
		testbed.Must(t, err)
		testbed.Must(t, kernel.AddrAdd(link, address))
	}
	return fmt.Sprintf("/proc/self/fd/%d", int(namespace)), kernel
}

func TestRoutesInTheKernel(t *testing.T) {
	path, kernel := ownNetwork(t)
	c := emptyCluster(t)
	table := func(number int) func() string {
		return func() string {
			listed, err := kernel.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: number}, netlink.RT_FILTER_TABLE)
			if err != nil {
				return err.Error()
			}
			var words []string
			for _, r := range listed {
				if r.Gw != nil {
					words = append(words, r.Dst.String()+">"+r.Gw.String())
				}
			}
			slices.Sort(words)
			return strings.Join(words, " ")
		}
	}
	use := func(number int, nodes string) {
		c.useStatic(fmt.Sprintf("routes: {namespace: %s, table: %d}\nnodes: [%s]", path, number, nodes))
	}
	main := table(syscall.RT_TABLE_MAIN)
	// Someone else's route, to the very range of a Node.
	theirs := &netlink.Route{Dst: &net.IPNet{IP: net.IPv4(10, 8, 1, 0), Mask: net.CIDRMask(24, 32)}, Gw: net.IPv4(192, 0, 2, 99)}
	testbed.Must(c, kernel.RouteAdd(theirs))

	use(0, `{name: a, internalIPs: [192.0.2.1, "2001:db8::1"]}, {name: far, internalIPs: [198.51.100.1]}`)
	c.addNode("a", up, withRanges("10.8.1.0/24", "fd00:8::/64"))
	c.addNode("far", up, withRanges("10.8.2.0/24"))
	p := c.run(routes)
	c.await(main, "10.8.1.0/24>192.0.2.1 10.8.1.0/24>192.0.2.99 fd00:8::/64>2001:db8::1")
	c.await(c.node("a"), routed)
	c.await(c.node("far"), unrouted)
	p.AwaitProblem(c, "gateway 198.51.100.1: network is unreachable")

	const moved = `{name: a, internalIPs: [192.0.2.3, "2001:db8::3"]}, {name: far, internalIPs: [192.0.2.2]}`
	use(0, moved)
	c.await(main, "10.8.1.0/24>192.0.2.3 10.8.1.0/24>192.0.2.99 10.8.2.0/24>192.0.2.2 fd00:8::/64>2001:db8::3")
	c.awaitHealth(p)

	p.Stop()
	c.deleteNode("a")
	p = c.run(routes)
	c.await(main, "10.8.1.0/24>192.0.2.99 10.8.2.0/24>192.0.2.2")
	c.stays(func() string { return fmt.Sprint(strings.Count(p.Log(), "created route")) }, "0")
	use(1000, moved)
	c.await(table(1000), "10.8.2.0/24>192.0.2.2")
}
