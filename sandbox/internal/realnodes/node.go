package realnodes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// boot runs as the node's PID 1: it makes the node's view of the world, and then does what systemd would.
func (n node) boot() error {
	if os.Getpid() != 1 {
		return errNotContained
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// The router has now put this process into the node's cgroups, which become the roots of what the node sees.
	// That namespace belongs to the thread, so all mounts and forks are made from this one.
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("the kernel cannot make a cgroup namespace: %w", err)
	}
	if err := errors.Join(n.connect(), syscall.Sethostname([]byte(n.name()))); err != nil {
		return err
	}
	if err := n.enterRoot(); err != nil {
		return err
	}
	if err := os.Setenv("PATH", nodePath); err != nil {
		return err
	}
	if out, err := exec.Command("iptables", "--table", "nat", "--list", "OUTPUT").CombinedOutput(); err != nil {
		return fmt.Errorf("the kernel has no nftables with NAT: %s", lastLines(string(out), 1))
	}
	booted, err := os.Create(strings.TrimPrefix(n.lockFile(), n.path("")))
	if err != nil {
		return err
	}
	defer booted.Close()
	if err := syscall.FcntlFlock(booted.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return err
	}
	return n.supervise()
}

// supervise keeps containerd and the kubelet running, and reaps whatever else ends in the node.
func (n node) supervise() error {
	running := map[string]int{}
	for {
		for name, argv := range n.services() {
			if running[name] != 0 {
				continue
			}
			pid, err := startService(name, argv)
			if err != nil {
				return err
			}
			running[name] = pid
		}
		time.Sleep(500 * time.Millisecond)
		for {
			ended, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			if ended <= 0 {
				break
			}
			for name, pid := range running {
				if pid == ended {
					delete(running, name)
				}
			}
		}
	}
}

// services returns the command lines that should run now. The kubelet's waits for what kubeadm writes.
func (n node) services() map[string][]string {
	services := map[string][]string{"containerd": {"containerd"}}
	flags, err := os.ReadFile("/var/lib/kubelet/kubeadm-flags.env")
	if _, noConfig := os.Stat("/var/lib/kubelet/config.yaml"); err != nil || noConfig != nil {
		return services
	}
	_, quoted, _ := strings.Cut(string(flags), "=")
	services["kubelet"] = append([]string{
		"kubelet", "--config=/var/lib/kubelet/config.yaml", "--node-ip=" + n.address().String(),
		"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf", "--kubeconfig=/etc/kubernetes/kubelet.conf",
	}, strings.Fields(strings.Trim(quoted, "\"\n"))...)
	return services
}

// startService starts a process that logs to /var/log/NAME.log. The caller reaps it.
func startService(name string, argv []string) (pid int, err error) {
	log, err := os.OpenFile("/var/log/"+name+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, nodeEnvironment()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	pid = cmd.Process.Pid
	return pid, cmd.Process.Release()
}
