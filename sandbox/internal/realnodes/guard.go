package realnodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// The files that `up` passes on after the standard three.
const (
	listenerFD = 3 + iota
	lockFD
)

const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC

// guard runs the router until standard input ends, as it does when `up` stops or is killed, and then removes the cluster.
func (c *cluster) guard(ctx context.Context) error {
	// The lock on --dir lasts until the cluster is removed, and no longer.
	syscall.CloseOnExec(lockFD)

	router := c.self("router")
	router.ExtraFiles = []*os.File{os.NewFile(listenerFD, "listener")}
	router.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	// The router ends with this pipe, and so with the guard, however that ends.
	alive, err := router.StdinPipe()
	if err != nil {
		return errors.Join(err, c.remove())
	}
	if err := router.Start(); err != nil {
		return errors.Join(fmt.Errorf("network, mount, PID, UTS and IPC namespaces cannot be made: %w", err), c.remove())
	}
	context.AfterFunc(ctx, func() { alive.Close() })
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		alive.Close()
	}()
	return errors.Join(router.Wait(), c.remove())
}
