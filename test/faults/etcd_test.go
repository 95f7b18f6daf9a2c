//go:build extended

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	etcdclient "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// readFile returns one of the files that the sandbox keeps for the cluster.
func (c *cluster) readFile(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join(c.Dir, name))
	testbed.Must(t, err)
	return string(text)
}

// signal signals one of the cluster's processes. The sandbox starts it again if it ends.
func (c *cluster) signal(t testing.TB, process string, s syscall.Signal) {
	pid, err := strconv.Atoi(c.readFile(t, process+".pid"))
	testbed.Must(t, err)
	testbed.Must(t, syscall.Kill(pid, s))
}

// copyEtcd copies etcd's data while the runs wait at their marks.
func copyEtcd(rd *round) {
	rd.restore.CopyBegan = time.Now()
	rd.hub.signal(rd.t, "etcd", syscall.SIGSTOP)
	err := os.CopyFS(filepath.Join(rd.hub.Dir, "etcd.copy"), os.DirFS(filepath.Join(rd.hub.Dir, "etcd")))
	rd.restore.CopyEnded = time.Now()
	rd.hub.signal(rd.t, "etcd", syscall.SIGCONT)
	testbed.Must(rd.t, err)
}

// restoreEtcd lets the runs get on, puts the copy back, and has each user do again what was lost. It keeps to the
// limits that docs/architecture.md gives: the copy is older than the last renewal, and the API server restarts.
func restoreEtcd(rd *round) {
	// The users go on even if the restore fails the test.
	defer close(rd.resumed)
	putCopyBack(rd)
	if len(rd.runsWhere(func(r *run) bool { return r.federated })) > 0 {
		settleFederation(rd)
	}
}

func putCopyBack(rd *round) {
	defer close(rd.restored)
	const longestRenewal = 2 * time.Second
	time.Sleep(longestRenewal)
	before := rd.progress()
	more := len(rd.listed) * (1 + rd.random.IntN(4))
	rd.until(func() bool {
		now := rd.progress()
		return now.writes >= before.writes+more || now.idle > quiet
	})

	rd.hub.signal(rd.t, "kube-apiserver", syscall.SIGSTOP)
	rd.hub.signal(rd.t, "etcd", syscall.SIGSTOP)
	for _, r := range rd.listed {
		close(r.interrupt)
	}
	data := filepath.Join(rd.hub.Dir, "etcd")
	testbed.Must(rd.t, errors.Join(os.RemoveAll(data), os.Rename(data+".copy", data)))
	rd.hub.signal(rd.t, "etcd", syscall.SIGKILL)
	// No operator restores faster than a process's write deadline passes.
	time.Sleep(rd.writeDeadline())
	rd.restore.At = time.Now()
	rd.log.SetRestore(rd.restore)
	rd.hub.Crash(rd.t, "kube-apiserver")
	rd.hub.Crash(rd.t, "kube-scheduler")
	for _, r := range rd.listed {
		r.strikeIfWorkWasLost()
	}
}

// settleFederation leaves the restored hub alone with the members' newer copies for a while. Then it gives the lost history
// up, since the users are about to make their moves again one by one.
func settleFederation(rd *round) {
	canary := fmt.Sprint("restored-", rd.seed, "-", rd.restore.At.Unix())
	rd.hub.Apply(rd.t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, %s}}", canary, optIn))
	for _, name := range members {
		testbed.Eventually(rd.t, func() error {
			_, err := rd.clusters[name].Client.CoreV1().Namespaces().Get(rd.t.Context(), canary, metav1.GetOptions{})
			return err
		})
	}
	time.Sleep(2 * quiet)
	rd.restore.Resumed = time.Now()
	rd.log.SetRestore(rd.restore)
	rd.t.Logf("%d copies were held", strings.Count(rd.hub.command(rd.t, rd.build, "prune", "--revert"), "reverted"))
	time.Sleep(quiet)
}

// writeDeadline is how long the round's processes go on writing without a renewal.
func (rd *round) writeDeadline() time.Duration {
	if rd.frontEnds {
		return 10 * time.Second
	}
	return 4 * time.Second
}

var etcdMembers = []string{"etcd", "etcd-2", "etcd-3"}

// leads reports whether the member of etcd is the leader. It is an error if the member knows of none.
func (c *cluster) leads(t testing.TB, member string) (bool, error) {
	address := c.readFile(t, member+".address")
	client, err := etcdclient.New(etcdclient.Config{Endpoints: []string{address}})
	if err != nil {
		return false, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	status, err := client.Status(ctx, address)
	if err != nil {
		return false, err
	}
	if status.Leader == 0 {
		return false, fmt.Errorf("%s has no leader", member)
	}
	return status.Leader == status.Header.MemberId, nil
}

// awaitEtcdMember returns one of the members that is the leader, or one that is a follower.
func (c *cluster) awaitEtcdMember(t testing.TB, members []string, leader bool) (found string) {
	testbed.Eventually(t, func() error {
		for _, member := range members {
			if leads, err := c.leads(t, member); err == nil && leads == leader {
				found = member
				return nil
			}
		}
		return fmt.Errorf("none of %v has leader=%t", members, leader)
	})
	return found
}

// loseEtcdMember has a member fall silent for 3 to 8 s, as on a machine that hangs, and then kills it.
func loseEtcdMember(leader bool) func(*round) {
	return func(rd *round) {
		lost := rd.hub.awaitEtcdMember(rd.t, etcdMembers, leader)
		others := slices.DeleteFunc(slices.Clone(etcdMembers), func(member string) bool { return member == lost })
		rd.hub.signal(rd.t, lost, syscall.SIGSTOP)
		rd.strike()
		time.Sleep(3*time.Second + rd.upTo(5*time.Second))
		rd.t.Logf("%s is lost, and %s leads", lost, rd.hub.awaitEtcdMember(rd.t, others, true))
		rd.hub.Crash(rd.t, lost)
	}
}
