package child

import "syscall"

// attributes keep Ctrl-C from reaching children out of order, and end them if the sandbox is killed.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
