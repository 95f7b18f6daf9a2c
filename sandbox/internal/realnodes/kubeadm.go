package realnodes

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"text/template"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

const (
	// patchesDir is where the control plane node has the folder that --patches names.
	patchesDir = "/etc/kubernetes/patches"
	// ignoredChecks would refuse a small machine, cgroup v1, or a kernel whose configuration the node cannot see.
	ignoredChecks = "SystemVerification,NumCPU"
	helloURL      = "http://hello.default.svc.cluster.local"
)

// await calls check until it succeeds, and returns its last failure if that takes too long.
func await(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(5 * time.Minute)
	for {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

func (n node) awaitBoot(ctx context.Context) error {
	return await(ctx, func() error {
		_, err := n.run(ctx, "test", "-S", "/run/containerd/containerd.sock")
		return err
	})
}

// initialize makes the first node the control plane. version is that of its images' tags, or "" for kubeadm's own.
func (c *cluster) initialize(ctx context.Context, patches, version string) error {
	first := c.node(1)
	if err := first.awaitBoot(ctx); err != nil {
		return err
	}
	if version == "" {
		own, err := first.run(ctx, "kubeadm", "version", "--output=short")
		if err != nil {
			return err
		}
		version = strings.TrimSpace(own)
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	values := struct {
		Address, Ignored, Patches, Version string
		MaxOpenFiles                       uint64
	}{Address: first.address().String(), Ignored: ignoredChecks, Version: version, MaxOpenFiles: files.Max}
	if patches != "" {
		values.Patches = patchesDir
		if err := os.CopyFS(first.path(patchesDir), os.DirFS(patches)); err != nil {
			return fmt.Errorf("--patches: %w", err)
		}
	}
	var config strings.Builder
	if err := template.Must(template.New("").Parse(kubeadmTemplate)).Execute(&config, values); err != nil {
		return err
	}
	if err := os.WriteFile(first.path("etc/kubeadm.yaml"), []byte(config.String()), 0o600); err != nil {
		return err
	}
	if _, err := first.run(ctx, "kubeadm", "init", "--config=/etc/kubeadm.yaml"); err != nil {
		log, _ := os.ReadFile(first.path("var/log/kubelet.log")) // It may never have started.
		return fmt.Errorf("%w\nThe kubelet's log ends:\n%s", err, lastLines(string(log), 8))
	}
	return nil
}

// join makes the node a worker. It needs the controller manager to sign the token, and to approve and sign the kubelet's certificate.
func (n node) join(ctx context.Context) error {
	if err := n.awaitBoot(ctx); err != nil {
		return err
	}
	command, err := n.node(1).run(ctx, "kubeadm", "token", "create", "--print-join-command")
	if err != nil {
		return err
	}
	_, err = n.run(ctx, append(strings.Fields(command), "--ignore-preflight-errors="+ignoredChecks)...)
	return err
}

func (c *cluster) kubectl(ctx context.Context, args ...string) (string, error) {
	return c.node(1).run(ctx, append([]string{"kubectl"}, args...)...)
}

// writeKubeconfig writes the administrator's kubeconfig for the address at which the machine reaches the API server.
func (c *cluster) writeKubeconfig(address net.Addr) error {
	config, err := clientcmd.LoadFromFile(c.node(1).path(adminConf))
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + address.String()
	}
	return clientcmd.WriteToFile(*config, c.kubeconfig())
}

// awaitReady waits for the Nodes and for cluster DNS.
func (c *cluster) awaitReady(ctx context.Context) error {
	if _, err := c.kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=5m", "nodes", "--all"); err != nil {
		return err
	}
	_, err := c.kubectl(ctx, "rollout", "status", "--timeout=5m", "--namespace=kube-system", "deployment/coredns")
	return err
}

// managerImage returns the image in which the controller manager runs, once the kubelet has reported its pod.
func (c *cluster) managerImage(ctx context.Context) (image string, err error) {
	err = await(ctx, func() (err error) {
		image, err = c.kubectl(ctx, "get", "pod/kube-controller-manager-node-1", "--namespace=kube-system", "--output=jsonpath={.spec.containers[0].image}")
		return err
	})
	return image, err
}

// sayHello deploys a web server, and returns its answer to a request from a pod to its Service's name.
func (c *cluster) sayHello(ctx context.Context) (answer string, err error) {
	if err := os.WriteFile(c.node(1).path("root/hello.yaml"), []byte(helloManifest), 0o600); err != nil {
		return "", err
	}
	if _, err := c.kubectl(ctx, "apply", "--filename=/root/hello.yaml"); err != nil {
		return "", err
	}
	if _, err := c.kubectl(ctx, "rollout", "status", "--timeout=5m", "deployment/hello"); err != nil {
		return "", err
	}
	err = await(ctx, func() (err error) {
		answer, err = c.kubectl(ctx, "exec", "deployment/hello", "--", "timeout", "3", "wget", "-q", "-O-", helloURL)
		return err
	})
	return strings.TrimSpace(answer), err
}
