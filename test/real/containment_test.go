//go:build extended

package real

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/test/testbed"
)

// machineState returns what kubelets, kube-proxy and CNI plugins change on a machine that they have to themselves.
func machineState(t *testing.T) map[string]string {
	state := map[string]string{}
	for _, file := range []string{
		"self/mountinfo", "net/route", "sys/kernel/hostname", "sys/net/ipv4/ip_forward", "sys/net/ipv4/conf/all/route_localnet",
		"sys/vm/overcommit_memory", "sys/vm/panic_on_oom", "sys/kernel/panic", "sys/kernel/panic_on_oops",
		"sys/kernel/keys/root_maxkeys", "sys/kernel/keys/root_maxbytes", "sys/net/netfilter/nf_conntrack_max",
	} {
		data, _ := os.ReadFile("/proc/" + file) // What this kernel lacks, it lacks throughout.
		state[file] = string(data)
	}
	links, err := net.Interfaces()
	testbed.Must(t, err)
	state["links"] = fmt.Sprint(links)
	for _, dir := range []string{"/etc/kubernetes", "/etc/cni", "/var/lib/kubelet", "/var/lib/containerd", "/run/containerd", "/usr/libexec/kubernetes"} {
		_, err := os.Stat(dir)
		state[dir] = fmt.Sprint(err)
	}
	return state
}

// processes returns the ids of the processes that are the cluster's, by their command lines or their cgroups.
func (c *cluster) processes(t *testing.T, cgroup string) map[int]string {
	entries, err := os.ReadDir("/proc")
	testbed.Must(t, err)
	found := map[int]string{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process may end at any time.
		command, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		groups, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cgroup"))
		if len(command) > 0 && (strings.Contains(string(command), c.dir) || strings.Contains(string(groups), cgroup)) {
			found[pid] = strings.ReplaceAll(string(command), "\x00", " ")
		}
	}
	return found
}

// cgroupName returns the name that the cluster's group has in every hierarchy.
func (c *cluster) cgroupName(t *testing.T) string {
	groups := c.on(t, "node-1", "cat", "/proc/1/cgroup")
	for _, name := range strings.Split(groups, "/") {
		if strings.HasPrefix(name, "flyball-real-") {
			return name
		}
	}
	t.Fatalf("the node is in no group of the cluster's:\n%s", groups)
	return ""
}

func cgroupsNamed(name string) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == name {
			found = append(found, path)
		}
		return nil // Groups come and go.
	})
	return found
}

func TestNothingIsChangedOrLeft(t *testing.T) {
	for _, end := range []struct {
		name, role string
		signal     syscall.Signal
	}{
		{"Ctrl-C", " up ", syscall.SIGINT},
		{"killed", " up ", syscall.SIGKILL},
		{"its guard killed", " guard ", syscall.SIGKILL},
	} {
		t.Run(end.name, func(t *testing.T) {
			before := machineState(t)
			c := start(t, withFlyball)
			if !strings.Contains(c.banner, "Hello from hello-") || !strings.Contains(c.banner, flyballImage) {
				t.Errorf("it printed no answer under flyball:\n%s", c.banner)
			}
			if diff := cmp.Diff(before, machineState(t)); diff != "" {
				t.Errorf("the machine was changed:\n%s", diff)
			}
			cgroup := c.cgroupName(t)
			running := c.processes(t, cgroup)
			if len(running) < 20 || len(cgroupsNamed(cgroup)) == 0 {
				t.Fatalf("the test does not see the cluster's processes and cgroups: %v", running)
			}

			for pid, command := range running {
				if strings.Contains(command, c.dir) && strings.Contains(command, end.role) {
					testbed.Must(t, syscall.Kill(pid, end.signal))
				}
			}
			testbed.Eventually(t, func() error {
				files, err := os.ReadDir(c.dir)
				processes, groups := c.processes(t, cgroup), cgroupsNamed(cgroup)
				if len(files)+len(processes)+len(groups) > 0 {
					return fmt.Errorf("left are the files %v, the cgroups %v and the processes %v", files, groups, processes)
				}
				return err
			})
		})
	}
}
