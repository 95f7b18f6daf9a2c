package realnodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/flyball-io/flyball/sandbox/internal/registry"
)

const (
	maxNodes = 9
	// nodePath has kubeadm, the kubelet and kubectl first.
	nodePath = "/opt/tools:/usr/sbin:/usr/bin"
	// adminConf is the administrator's kubeconfig on the control plane node.
	adminConf = "/etc/kubernetes/admin.conf"
)

// routerAddress is the gateway of the nodes, and their registry. It exists only in the router's network namespace.
var routerAddress = netip.MustParsePrefix("10.99.0.1/24")

// cluster is what `up` tells the other processes, through a file in the cluster's folder.
type cluster struct {
	// Dir holds the nodes' disks and the images, and goes with the cluster.
	Dir     string
	Sources registry.Sources
	Nodes   int
	Cgroups []cgroup
}

const clusterFile = "flyball-real.json"

// folderIn returns the cluster's folder in the one that --dir names.
func folderIn(dir string) string { return filepath.Join(dir, "real") }

func (c *cluster) kubeconfig() string { return c.Dir + ".kubeconfig" }

func (c *cluster) save() error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.Dir, clusterFile), data, 0o600)
}

func load(folder string) (*cluster, error) {
	data, err := os.ReadFile(filepath.Join(folder, clusterFile))
	if err != nil {
		return nil, fmt.Errorf("no cluster of real nodes is in %s: %w", filepath.Dir(folder), err)
	}
	c := &cluster{}
	return c, json.Unmarshal(data, c)
}

// remove deletes all that the cluster has left on the machine. Its processes must be ending.
func (c *cluster) remove() error {
	for _, group := range c.Cgroups {
		if err := group.remove(); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(c.kubeconfig()), os.RemoveAll(c.Dir))
}

// node is one machine of the cluster. The first has the control plane.
type node struct {
	*cluster
	number int
}

func (c *cluster) node(number int) node { return node{c, number} }

func (c *cluster) named(name string) (node, error) {
	for number := 1; number <= c.Nodes; number++ {
		if c.node(number).name() == name {
			return c.node(number), nil
		}
	}
	return node{}, fmt.Errorf("there is no node %q; the cluster has node-1 to node-%d", name, c.Nodes)
}

func (n node) name() string { return "node-" + strconv.Itoa(n.number) }

func (n node) address() netip.Addr {
	address := routerAddress.Addr().As4()
	address[3] = byte(10 + n.number)
	return netip.AddrFrom4(address)
}

// path returns where the machine sees a file of the node's disk.
func (n node) path(file string) string { return filepath.Join(n.Dir, n.name(), file) }

// offFile keeps the node switched off for as long as it exists.
func (n node) offFile() string { return filepath.Join(n.Dir, n.name()+".off") }

// lockFile is locked by the node's PID 1 once it has booted.
func (n node) lockFile() string { return n.path("var/booted") }

var errOff = errors.New("is not running")

// pid returns the id of the node's PID 1 as the caller sees it, which the kernel gives with the holder of a lock.
func (n node) pid() (int, error) {
	file, err := os.Open(n.lockFile())
	if err != nil {
		return 0, fmt.Errorf("%s %w", n.name(), errOff)
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, err
	}
	if lock.Type == syscall.F_UNLCK {
		return 0, fmt.Errorf("%s %w", n.name(), errOff)
	}
	return int(lock.Pid), nil
}

func nodeEnvironment() []string {
	return []string{"PATH=" + nodePath, "HOME=/root", "KUBECONFIG=" + adminConf}
}

// command prepares a process in the node's namespaces.
func (n node) command(ctx context.Context, argv ...string) (*exec.Cmd, error) {
	pid, err := n.pid()
	if err != nil {
		return nil, err
	}
	enter := []string{"--target", strconv.Itoa(pid), "--mount", "--uts", "--ipc", "--net", "--pid", "--root", "--wd", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, argv...)...)
	cmd.Env = nodeEnvironment()
	return cmd, nil
}

// run runs a command in the node, and returns its standard output.
func (n node) run(ctx context.Context, argv ...string) (string, error) {
	cmd, err := n.command(ctx, argv...)
	if err != nil {
		return "", err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// Cancelling ends only nsenter. Its child ends with the node, and must not be waited for.
	cmd.WaitDelay = pollInterval
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s on %s: %w: %s", strings.Join(argv[:min(2, len(argv))], " "), n.name(), err, lastLines(stderr.String(), 12))
	}
	return stdout.String(), nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

// self prepares another process of this program, in the role that the command names.
func (c *cluster) self(command string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", append([]string{command, "--dir", filepath.Dir(c.Dir)}, args...)...)
	cmd.Args[0] = "flyball-real"
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}
