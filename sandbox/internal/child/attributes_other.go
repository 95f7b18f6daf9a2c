//go:build !linux

package child

import "syscall"

// attributes keep Ctrl-C from reaching children out of order.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
