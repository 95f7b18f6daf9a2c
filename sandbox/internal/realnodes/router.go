package realnodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/flyball-io/flyball/sandbox/internal/registry"
)

const (
	pollInterval = 200 * time.Millisecond
	registryPort = "5000"
)

// errNotContained keeps a hidden command that is run by hand from changing the machine.
var errNotContained = errors.New("only `flyball-real up` may start this command")

// route runs as PID 1 of the cluster's namespaces until standard input ends or something fails. All else ends with it.
func (c *cluster) route(ctx context.Context) error {
	if os.Getpid() != 1 {
		return errNotContained
	}
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", 0, ""); err != nil {
		return err
	}
	if err := createBridge(); err != nil {
		return err
	}
	inherited := os.NewFile(listenerFD, "listener")
	loopback, err := net.FileListener(inherited)
	if err != nil {
		return err
	}
	inherited.Close()
	pulls, err := net.Listen("tcp", net.JoinHostPort(routerAddress.Addr().String(), registryPort))
	if err != nil {
		return err
	}
	images := filepath.Join(c.Dir, "images")
	if err := os.Mkdir(images, 0o700); err != nil {
		return err
	}

	ended := make(chan error)
	go func() { ended <- http.Serve(pulls, registry.New(images, c.Sources)) }()
	go func() { ended <- forward(loopback, net.JoinHostPort(c.node(1).address().String(), "6443")) }()
	for number := 1; number <= c.Nodes; number++ {
		go func() { ended <- c.node(number).power() }()
	}
	go c.routePods(ctx)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

// forward joins each connection that the listener accepts to a new one to the address.
func forward(listener net.Listener, address string) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			server, err := net.DialTimeout("tcp", address, 5*time.Second)
			if err != nil {
				return
			}
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}

// power keeps the node running unless it is switched off. It returns if the node ends by itself.
func (n node) power() error {
	for {
		for n.isOff() {
			time.Sleep(pollInterval)
		}
		if err := n.runUntilOff(); err != nil {
			return fmt.Errorf("%s: %w", n.name(), err)
		}
	}
}

func (n node) isOff() bool {
	_, err := os.Stat(n.offFile())
	return err == nil
}

func (n node) runUntilOff() error {
	cmd := n.self("node", n.name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	// The node boots when this closes.
	plugged, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for _, group := range n.Cgroups {
		if err := group.child(n.name()).enter(cmd.Process.Pid); err != nil {
			return err
		}
	}
	if err := n.plugIn(cmd.Process.Pid); err != nil {
		return err
	}
	plugged.Close()

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The process's state says how it ended.
	}()
	for !n.isOff() {
		select {
		case <-exited:
			return fmt.Errorf("ended with %v", cmd.ProcessState)
		case <-time.After(pollInterval):
		}
	}
	// As in a power cut: the end of PID 1 kills every container, and nobody is told.
	if err := cmd.Process.Kill(); err != nil {
		return err
	}
	<-exited
	for _, group := range n.Cgroups {
		if err := group.child(n.name()).remove(); err != nil {
			return err
		}
	}
	return nil
}
