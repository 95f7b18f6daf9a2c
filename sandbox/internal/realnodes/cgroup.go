package realnodes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const cgroupRoot = "/sys/fs/cgroup"

// needed are the controllers without which no kubelet starts.
var needed = []string{"cpu", "cpuset", "memory", "pids"}

// limits keep a cluster that runs away from taking the machine with it, and a build on the machine from starving the cluster.
var limits = map[string]string{
	"memory.limit_in_bytes": "8G", "memory.max": "8G",
	"cpu.shares": "4096", "cpu.weight": "400",
}

// cgroup is the cluster's group in one hierarchy.
type cgroup struct {
	// Controllers is as in /proc/self/cgroup, such as "cpu,cpuacct" or "name=systemd". It is empty under cgroup v2.
	Controllers string
	Dir         string
}

func (g cgroup) unified() bool { return g.Controllers == "" }

// mountName is the folder in /sys/fs/cgroup that has the hierarchy.
func (g cgroup) mountName() string { return strings.TrimPrefix(g.Controllers, "name=") }

// cgroupsBelow names a group below the caller's in each hierarchy. own is the text of /proc/self/cgroup.
func cgroupsBelow(own, name string) []cgroup {
	var legacy, unified []cgroup
	for line := range strings.Lines(own) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		group := cgroup{Controllers: controllers}
		group.Dir = filepath.Join(cgroupRoot, group.mountName(), path, name)
		if group.unified() {
			unified = append(unified, group)
		} else {
			legacy = append(legacy, group)
		}
	}
	// Where a machine has both versions, the controllers are in the first.
	hasControllers := func(g cgroup) bool { return !strings.HasPrefix(g.Controllers, "name=") }
	if slices.ContainsFunc(legacy, hasControllers) {
		return legacy
	}
	return unified
}

// missingController returns a needed controller that the groups would not have, or "".
func missingController(groups []cgroup) string {
	var available []string
	for _, group := range groups {
		available = append(available, strings.Split(group.Controllers, ",")...)
		if group.unified() {
			available = fieldsOf(filepath.Join(filepath.Dir(group.Dir), "cgroup.controllers"))
		}
	}
	for _, controller := range needed {
		if !slices.Contains(available, controller) {
			return controller
		}
	}
	return ""
}

// fieldsOf returns the words in a file of the kernel's; one that it does not offer has none.
func fieldsOf(file string) []string {
	data, _ := os.ReadFile(file)
	return strings.Fields(string(data))
}

func (g cgroup) child(name string) cgroup {
	return cgroup{Controllers: g.Controllers, Dir: filepath.Join(g.Dir, name)}
}

// create makes the group, able to hold processes.
func (g cgroup) create() error {
	parent := filepath.Dir(g.Dir)
	if g.unified() {
		if err := os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte("+"+strings.Join(needed, " +")), 0); err != nil {
			return fmt.Errorf("cgroup %s cannot share its controllers: %w", parent, err)
		}
	}
	if err := os.MkdirAll(g.Dir, 0o755); err != nil {
		return fmt.Errorf("cgroups cannot be made: %w", err)
	}
	if !slices.Contains(strings.Split(g.Controllers, ","), "cpuset") {
		return nil
	}
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		if err := g.write(file, strings.Join(fieldsOf(filepath.Join(parent, file)), "")); err != nil {
			return err
		}
	}
	return nil
}

func (g cgroup) limit() error {
	for file, value := range limits {
		// Each hierarchy has only the files of its version and controllers.
		if len(fieldsOf(filepath.Join(g.Dir, file))) == 0 {
			continue
		}
		if err := g.write(file, value); err != nil {
			return err
		}
	}
	return nil
}

// enter creates the group, and moves a process into it.
func (g cgroup) enter(pid int) error {
	if err := g.create(); err != nil {
		return err
	}
	return g.write("cgroup.procs", strconv.Itoa(pid))
}

// join moves this process into a running node's group, to where the node's PID 1 is.
func (g cgroup) join() error {
	if g.unified() {
		g = g.child("init")
	}
	return g.write("cgroup.procs", strconv.Itoa(os.Getpid()))
}

func (g cgroup) write(file, value string) error {
	return os.WriteFile(filepath.Join(g.Dir, file), []byte(value), 0)
}

// remove deletes the group and those below it, waiting for processes that have been killed to end.
func (g cgroup) remove() error {
	deadline := time.Now().Add(time.Minute)
	for {
		err := removeDirs(g.Dir)
		if !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pollInterval)
	}
}

// removeDirs deletes a tree of cgroups, whose files go with their folders.
func removeDirs(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := removeDirs(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return os.Remove(dir)
}
