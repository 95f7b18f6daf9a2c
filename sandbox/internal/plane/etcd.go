package plane

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/flyball-io/flyball/sandbox/internal/child"
)

// etcdNames name the processes and the data directories of etcd's members.
var etcdNames = []string{"etcd", "etcd-2", "etcd-3"}

// startEtcd returns the URLs of etcd's members once all of them listen.
func (p *Plane) startEtcd(ctx context.Context) (urls []string, _ error) {
	names := etcdNames[:max(1, p.EtcdMembers)]
	if stored := p.storedEtcdMembers(); stored != 0 && stored != len(names) {
		return nil, fmt.Errorf("%s was made with --etcd-members=%d; give that again or choose another --dir", p.Dir, stored)
	}
	clients, err := p.addresses(names, "")
	if err != nil {
		return nil, err
	}
	var peers []string
	if len(names) > 1 {
		if peers, err = p.addresses(names, "-peer"); err != nil {
			return nil, err
		}
	}
	// Start all before waiting for any, because a member serves only with a quorum.
	var members []*child.Process
	for i, name := range names {
		argv := []string{p.self, "etcd", "--data-dir", p.Path(name), "--client", clients[i]}
		if peers != nil {
			argv = append(argv, "--peer", peers[i], "--peers", strings.Join(peers, ","))
		}
		members = append(members, p.Spawn(name, 5*time.Second, argv...))
	}
	for i, member := range members {
		if err := member.Await(ctx, func(context.Context) error { return dial(clients[i]) }); err != nil {
			return nil, err
		}
		urls = append(urls, "http://"+clients[i])
	}
	return urls, nil
}

// storedEtcdMembers counts the members that have data from an earlier start.
func (p *Plane) storedEtcdMembers() (count int) {
	for _, name := range etcdNames {
		if _, err := os.Stat(p.Path(name)); err == nil {
			count++
		}
	}
	return count
}

func (p *Plane) addresses(names []string, suffix string) (addresses []string, _ error) {
	for _, name := range names {
		address, err := child.Address(p.Path(), name+suffix)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func dial(address string) error {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
