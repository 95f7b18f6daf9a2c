package realnodes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/flyball-io/flyball/sandbox/internal/dirlock"
	"github.com/flyball-io/flyball/sandbox/internal/registry"
)

type upOptions struct {
	dir, patches, version string
	nodes, spares         int
	noHello, withParent   bool
}

func (o upOptions) run(ctx context.Context, out io.Writer) (err error) {
	c, err := o.plan()
	if err != nil {
		return err
	}
	lock, err := dirlock.Take(o.dir, "other real nodes are running in "+o.dir+"; stop them or choose another --dir")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := c.createFolder(); err != nil {
		return err
	}
	// The guard does this too. Whichever of the two is killed, the other is left to.
	defer func() { err = errors.Join(err, c.remove()) }()
	for _, group := range c.Cgroups {
		if err := errors.Join(group.create(), group.limit()); err != nil {
			return err
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	running, stop, err := c.startGuard(ctx, listener, lock)
	if err != nil {
		return err
	}
	defer stop()

	err = o.install(running, c, listener.Addr(), out)
	if err == nil {
		<-running.Done()
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case running.Err() != nil:
		return context.Cause(running)
	}
	return err
}

// untilParentEnds polls, since the kernel's own signal comes when the parent's thread ends, which may be sooner.
func untilParentEnds(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	parent := os.Getppid()
	go func() {
		defer cancel()
		for os.Getppid() == parent {
			time.Sleep(pollInterval)
		}
	}()
	return ctx
}

// plan checks that a cluster can run here, and describes it.
func (o upOptions) plan() (*cluster, error) {
	if o.nodes < 1 || o.spares < 0 || o.nodes+o.spares > maxNodes {
		return nil, fmt.Errorf("--nodes must be at least 1, and with --spares at most %d", maxNodes)
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("real nodes need root; `make run` does not")
	}
	if _, err := os.ReadDir(o.patches); o.patches != "" && err != nil {
		return nil, fmt.Errorf("--patches: %w", err)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return nil, err
	}
	c := &cluster{Dir: folderIn(dir), Sources: registry.Sources{Bin: filepath.Dir(program)}, Nodes: o.nodes + o.spares}
	if err := o.checkPrograms(c.Sources); err != nil {
		return nil, err
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, fmt.Errorf("the kernel has no cgroups: %w", err)
	}
	c.Cgroups = cgroupsBelow(string(own), "flyball-real-"+strings.ToLower(rand.Text()[:8]))
	for _, group := range c.Cgroups {
		if err := makeRoom(group); err != nil {
			return nil, err
		}
	}
	if controller := missingController(c.Cgroups); controller != "" {
		return nil, fmt.Errorf("the kernel does not offer the cgroup controller %q here", controller)
	}
	return c, nil
}

func (o upOptions) checkPrograms(sources registry.Sources) error {
	built := []string{"kubelet", "kubeadm", "kubectl", "kube-proxy", "kube-apiserver", "kube-scheduler", "etcd", "coredns", "pause", "packages/usr"}
	if o.patches == "" {
		built = append(built, "kube-controller-manager")
	}
	for _, name := range built {
		if _, err := os.Stat(filepath.Join(sources.Tools(), name)); err != nil {
			return fmt.Errorf("%w; `make bin/tools/%s` makes it", err, strings.Replace(name, "/usr", "/node", 1))
		}
	}
	for _, name := range []string{"containerd", "runc", "xtables-nft-multi", "busybox", "mount"} {
		if _, err := sources.Program(name); err != nil {
			return err
		}
	}
	if _, err := cniPlugins(sources); err != nil {
		return fmt.Errorf("the CNI plugin %w", err)
	}
	_, err := exec.LookPath("nsenter")
	return err
}

// createFolder makes the cluster's folder, after removing what is left of one whose processes were all killed at once.
func (c *cluster) createFolder() error {
	if old, err := load(c.Dir); err == nil {
		if old.Dir != c.Dir {
			// It was copied or moved here, and the cgroups may be those of a cluster that runs elsewhere.
			old = &cluster{Dir: c.Dir}
		}
		if err := old.remove(); err != nil {
			return err
		}
	}
	for _, path := range []string{c.Dir, c.kubeconfig()} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s is not a cluster's; move it or choose another --dir", path)
		}
	}
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		return err
	}
	return c.save()
}

// startGuard starts the cluster's processes. The context ends if they do, with the reason, and stop waits until they are gone.
func (c *cluster) startGuard(ctx context.Context, listener *net.TCPListener, lock *os.File) (running context.Context, stop func(), err error) {
	socket, err := listener.File()
	if err != nil {
		return nil, nil, err
	}
	defer socket.Close()
	var log strings.Builder
	guard := c.self("guard")
	guard.Stdout, guard.Stderr, guard.ExtraFiles = &log, &log, []*os.File{socket, lock}
	// In a session of its own it is spared by a signal to the caller's process group.
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := guard.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, nil, err
	}
	running, cancel := context.WithCancelCause(ctx)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		err := guard.Wait()
		// The first to fail says why. Its parents only follow.
		reason, _, _ := strings.Cut(log.String(), "\n")
		if reason == "" {
			reason = fmt.Sprint("the cluster's processes were ended: ", err)
		}
		cancel(errors.New(strings.TrimPrefix(reason, "flyball-real: ")))
	}()
	stop = func() {
		alive.Close()
		<-gone
	}
	return running, stop, nil
}

func (o upOptions) install(ctx context.Context, c *cluster, address net.Addr, out io.Writer) error {
	fmt.Fprintln(out, "kubeadm init on node-1")
	if err := c.initialize(ctx, o.patches, o.version); err != nil {
		return err
	}
	if err := c.writeKubeconfig(address); err != nil {
		return err
	}
	for number := 2; number <= o.nodes; number++ {
		fmt.Fprintln(out, "kubeadm join on", c.node(number).name())
		if err := c.node(number).join(ctx); err != nil {
			return err
		}
	}
	if err := c.awaitReady(ctx); err != nil {
		return err
	}
	if !o.noHello {
		answer, err := c.sayHello(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "A pod asked %s, and had the answer: %s\n", helloURL, answer)
	}
	image, err := c.managerImage(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The cluster is ready. Its controller manager is %s.\n\n  %q --kubeconfig %q get pods -A\n\nCtrl-C removes it.\n",
		image, filepath.Join(c.Sources.Tools(), "kubectl"), c.kubeconfig())
	return nil
}
