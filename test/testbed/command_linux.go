package testbed

import (
	"os/exec"
	"syscall"
)

// Command prepares a process that ends with the test binary, even if that panics or times out.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
