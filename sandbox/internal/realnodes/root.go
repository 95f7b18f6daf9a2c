package realnodes

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/flyball-io/flyball/sandbox/internal/registry"
)

// mirrored are the hosts whose images the router's registry serves. No other can be reached.
var mirrored = []string{"registry.k8s.io", "docker.io", "registry.example"}

// tunables are the machine-wide sysctls that a kubelet sets unless they have these values. Plain files stand in for them.
var tunables = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

// tree builds a file system below root, and does nothing more after its first failure.
type tree struct {
	root string
	err  error
}

// do runs a step on the path, once the folder that holds it exists.
func (t *tree) do(path string, step func(path string) error) {
	path = filepath.Join(t.root, path)
	if t.err == nil {
		t.err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if t.err == nil {
		t.err = step(path)
	}
}

func (t *tree) dir(path string) {
	t.do(path, func(path string) error { return os.MkdirAll(path, 0o755) })
}

func (t *tree) file(path, content string) {
	t.do(path, func(path string) error { return os.WriteFile(path, []byte(content), 0o644) })
}

func (t *tree) link(path, target string) {
	t.do(path, func(path string) error {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Symlink(target, path)
	})
}

func (t *tree) mount(path, kind string, flags uintptr, options string) {
	t.dir(path)
	t.do(path, func(path string) error { return mount(kind, path, kind, flags, options) })
}

// bind shows the source at the path, which must exist.
func (t *tree) bind(path, source string) {
	t.do(path, func(path string) error { return mount(source, path, "", syscall.MS_BIND, "") })
}

func (t *tree) readOnly(path string) {
	t.do(path, func(path string) error {
		return mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
	})
}

func (t *tree) exists(path string) bool {
	_, err := os.Stat(filepath.Join(t.root, path))
	return err == nil
}

// enterRoot makes the node's disk the root, with the machine's programs in it and none of its other files.
func (n node) enterRoot() error {
	t := &tree{root: n.path("")}
	for _, dir := range []string{"root", "tmp", "var/log", "etc/kubernetes/manifests", "etc/cni/net.d"} {
		t.dir(dir)
	}
	t.bind("", t.root)
	t.mount("run", "tmpfs", 0, "mode=755")
	t.link("var/run", "../run")
	n.addPrograms(t)
	addDevices(t)
	addProc(t)
	n.addCgroups(t)
	n.addSettings(t)
	if t.err != nil {
		return t.err
	}
	if err := os.Chdir(t.root); err != nil {
		return err
	}
	if err := syscall.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := syscall.Unmount(".", syscall.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the machine's root: %w", err)
	}
	// Volumes reach containers by propagation, which ends at this namespace.
	return errors.Join(os.Chdir("/"), mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""))
}

// addPrograms lays the unpacked packages over the machine's /usr. What the node writes there stays in memory.
func (n node) addPrograms(t *tree) {
	t.dir("run/usr/upper")
	t.dir("run/usr/work")
	t.dir("run/packages")
	t.bind("run/packages", filepath.Join(n.Sources.Packages(), "usr"))
	// The paths are relative, since overlay's options cannot hold every name of a folder.
	t.do("run", os.Chdir)
	t.mount("usr", "overlay", 0, "lowerdir=packages:/usr,upperdir=usr/upper,workdir=usr/work")
	t.readOnly("run/packages")
	for _, dir := range []string{"bin", "sbin", "lib", "lib64"} {
		t.link(dir, "usr/"+dir)
	}
	// Without the machine's modules, nothing in the node can load one.
	t.mount("usr/lib/modules", "tmpfs", syscall.MS_RDONLY, "")
	for _, name := range registry.IptablesNames {
		t.link("usr/sbin/"+name, "xtables-nft-multi")
	}
	t.dir("opt/tools")
	t.bind("opt/tools", n.Sources.Tools())
	t.readOnly("opt/tools")
}

func addDevices(t *tree) {
	t.mount("dev", "tmpfs", 0, "mode=755")
	for _, device := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		t.file("dev/"+device, "")
		t.bind("dev/"+device, "/dev/"+device)
	}
	t.mount("dev/pts", "devpts", 0, "newinstance,ptmxmode=666")
	t.dir("dev/shm")
	t.link("dev/ptmx", "pts/ptmx")
	t.link("dev/fd", "/proc/self/fd")
	t.link("dev/kmsg", "null")
}

// addProc leaves only the sysctls of the node's own network namespace writable.
func addProc(t *tree) {
	t.mount("proc", "proc", 0, "")
	t.bind("proc/sys", filepath.Join(t.root, "proc/sys"))
	t.bind("proc/sys/net", filepath.Join(t.root, "proc/sys/net"))
	t.readOnly("proc/sys")
	for name, value := range tunables {
		if t.exists("proc/sys/" + name) {
			t.file("run/sysctl/"+name, value+"\n")
			t.bind("proc/sys/"+name, filepath.Join(t.root, "run/sysctl", name))
		}
	}
}

func (n node) addCgroups(t *tree) {
	t.mount("sys", "sysfs", syscall.MS_RDONLY, "")
	if n.Cgroups[0].unified() {
		t.mount(cgroupRoot, "cgroup2", 0, "")
		// The node's root group can share its controllers only while it holds no process.
		t.file(cgroupRoot+"/init/cgroup.procs", "1")
		t.file(cgroupRoot+"/cgroup.subtree_control", "+"+strings.Join(needed, " +"))
		return
	}
	t.mount(cgroupRoot, "tmpfs", 0, "mode=755")
	for _, group := range n.Cgroups {
		options := group.Controllers
		if strings.HasPrefix(options, "name=") {
			options = "none," + options
		}
		t.mount(filepath.Join(cgroupRoot, group.mountName()), "cgroup", 0, options)
		if joined := strings.Split(group.mountName(), ","); len(joined) > 1 {
			for _, controller := range joined {
				t.link(filepath.Join(cgroupRoot, controller), group.mountName())
			}
		}
	}
}

func (n node) addSettings(t *tree) {
	hosts := "127.0.0.1 localhost\n"
	for number := 1; number <= n.Nodes; number++ {
		hosts += fmt.Sprintln(n.node(number).address(), n.node(number).name())
	}
	t.file("etc/hosts", hosts)
	// Nothing listens there, so a name outside the cluster fails at once.
	t.file("etc/resolv.conf", fmt.Sprintln("nameserver", routerAddress.Addr()))
	t.file("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
	t.file("etc/group", "root:x:0:\n")
	t.link("etc/os-release", "../usr/lib/os-release")
	t.link("etc/mtab", "/proc/self/mounts")
	if !t.exists("etc/machine-id") {
		t.file("etc/machine-id", hex.EncodeToString([]byte(rand.Text()[:16]))+"\n")
	}

	plugins, err := cniPlugins(n.Sources)
	t.err = errors.Join(t.err, err)
	t.link("opt/cni/bin", plugins)
	t.file("etc/cni/template.json", cniTemplate)
	t.file("etc/containerd/config.toml", containerdConfig)
	mirror := fmt.Sprintf("http://%s:%s", routerAddress.Addr(), registryPort)
	for _, host := range mirrored {
		t.file("etc/containerd/certs.d/"+host+"/hosts.toml", fmt.Sprintf("server = %q\n[host.%[1]q]\n", mirror))
	}
}

// cniPlugins returns the folder in which the distribution has them.
func cniPlugins(sources registry.Sources) (string, error) {
	_, ptp, err := sources.Find("/usr/lib/cni/ptp", "/usr/libexec/cni/ptp")
	return filepath.Dir(ptp), err
}
