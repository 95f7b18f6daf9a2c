// Command pause holds a pod's namespaces: it reaps orphans, and ends on SIGTERM or SIGINT.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// kubeadm's health check before an upgrade is a Job that asks for the version.
	if len(os.Args) > 1 && os.Args[1] == "-v" {
		fmt.Println("pause, for flyball's sandbox")
		return
	}
	signal.Ignore(syscall.SIGCHLD) // The kernel then reaps them.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	<-stop
}
