// Package realnodes runs a kubeadm cluster, with real kubelets and containers, in namespaces of this machine.
//
// Four kinds of process take part, each this program under another command:
//
//	up         drives kubeadm, and waits for Ctrl-C
//	└ guard    outlives a killed `up`, to remove the cgroups and files
//	  └ router PID 1 of all the rest: a bridge with no uplink, the image registry, the nodes' power
//	    └ node PID 1 of one node: its file system, containerd and the kubelet
//
// Nothing of the machine is changed. Links, routes, firewall rules, sysctls and mounts belong to namespaces that end with
// the router, and the cgroups lie below the caller's. The one way in is a listener on the machine's loopback, which `up`
// opens and the router inherits. This contains accidents, not attacks: the nodes run as the machine's root.
package realnodes
