package realnodes

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"k8s.io/apimachinery/pkg/util/sets"
)

// makeRoom lets the group's parent share its controllers. Cgroup v2 allows that only to the root, whose setting is the machine's, and to
// groups that hold no process. So a process that is alone in its group steps down into a child of it, and any other starts again in a scope of its
// own, which systemd removes when it is empty.
func makeRoom(group cgroup) error {
	parent := cgroup{Dir: filepath.Dir(group.Dir)}
	isRoot := len(fieldsOf(filepath.Join(parent.Dir, "cgroup.type"))) == 0
	shared := sets.New(fieldsOf(filepath.Join(parent.Dir, "cgroup.subtree_control"))...)
	if !group.unified() || shared.HasAll(needed...) {
		return nil
	}
	self := strconv.Itoa(os.Getpid())
	if !isRoot && slices.Equal(fieldsOf(filepath.Join(parent.Dir, "cgroup.procs")), []string{self}) {
		own := parent.child("up")
		if err := os.MkdirAll(own.Dir, 0o755); err != nil {
			return err
		}
		return own.write("cgroup.procs", self)
	}
	systemdRun, err := exec.LookPath("systemd-run")
	if err != nil {
		return errors.New("under cgroup v2 real nodes need systemd, or a cgroup that holds no other process")
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	argv := []string{systemdRun, "--quiet", "--scope", "--collect", "--property=Delegate=yes", "--", program}
	return syscall.Exec(systemdRun, append(argv, os.Args[1:]...), os.Environ())
}
