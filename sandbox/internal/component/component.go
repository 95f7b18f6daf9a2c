// Package component holds the programs that are built into the sandbox's binary.
// They share globals, so each runs in a process of its own.
package component

import (
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // The stock binaries export these metrics too.
	kubectl "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// Named returns the main function of a built-in program. It reads os.Args and returns an exit status.
func Named(name string) (run func() int, ok bool) {
	switch name {
	case "etcd":
		return etcd, true
	case "kube-apiserver":
		return func() int { return cli.Run(apiserver.NewAPIServerCommand()) }, true
	case "kube-scheduler":
		return func() int { return cli.Run(scheduler.NewSchedulerCommand()) }, true
	case "kubectl":
		return func() int {
			cmdutil.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
			return 0
		}, true
	}
	return nil, false
}
