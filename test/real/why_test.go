//go:build extended

package real

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

//go:embed testdata/why.yaml
var brokenPods string

// staticCPUs is a kubelet under which no resize of a Guaranteed pod's CPU is feasible. The API server itself refuses one that
// is too big for the node.
const staticCPUs = "cpuManagerPolicy: static\nkubeReserved: {cpu: 100m}\n"

// refusedWorkload has pods that the scheduler places and the kubelet rejects.
const refusedWorkload = `
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      securityContext: {sysctls: [{name: kernel.msgmax, value: "9000"}]}
      containers: [{name: work, image: "busybox:1.37"}]
`

// portTaken asks for the host port of the pod port-holder.
const portTaken = `
apiVersion: v1
kind: Pod
metadata: {name: port-taken}
spec:
  nodeName: node-1
  containers: [{name: work, image: "busybox:1.37", ports: [{containerPort: 80, hostPort: 8099}]}]
`

// whyAnswers has a pattern for the answer about each of brokenPods, from the container at fault to the advice.
var whyAnswers = map[string]string{
	"job/job":              `has failed: BackoffLimitExceeded.*: container work exited with code 9 .*logs pod/job-\w+ -c work`,
	"deployment/periodic":  `1 of 1 available, but.*is ready now, but container work has restarted \d+ times; .* code 3 .*-c work --previous`,
	"pod/init-fails":       `has failed: init container setup exited with code 4 .*-c setup`,
	"pod/init-runs":        `init container setup is still running.*-c setup`,
	"pod/sidecar-unready":  `sidecar helper runs and is not ready: Readiness probe failed: .*refused.*-c helper`,
	"pod/sidecar-crashes":  `sidecar helper keeps crashing; it last exited with code 5 .*-c helper`,
	"pod/sidecar-starting": `sidecar helper has not passed its startup probe: .*refused.*-c helper`,
	"pod/too-big":          `was rejected by the kubelet of node-1: OutOfcpu: .*request less.*describe node/node-1`,
	"pod/misplaced":        `was rejected by the kubelet of node-1: NodeAffinity: .*nodeSelector`,
	"pod/sysctl":           `was rejected by the kubelet of node-1: SysctlForbidden: .*kernel.msgmax.*allowedUnsafeSysctls`,
	"pod/evicted":          `has failed: Evicted: .*"data".*raise that limit`,
	"pod/deadline":         `has failed: DeadlineExceeded: .*activeDeadlineSeconds`,
	"pod/liveness":         `container work .*killed because its liveness probe failed: Get .*refused.*correct the probe`,
	"pod/startup":          `container work .*killed because its startup probe failed: dial .*refused.*failureThreshold`,
	"pod/escapes":          `container work runs and is not ready: Readiness probe failed: a\\x1b\[2Jb c\n→`,
	"pod/no-command":       `container work .*could not be started: .*/bin/app: no such file.*describe pod/no-command`,
	"pod/no-config":        `container work has not started: CreateContainerConfigError: configmap "absent" not found.*create what is missing`,
	"pod/root":             `container work has not started: CreateContainerConfigError: .*runAsNonRoot.*securityContext`,
	"pod/hook":             `container work .*killed because its postStart hook failed.*lifecycle.postStart`,
	"pod/hook-hangs":       `container work waits for its postStart hook to return`,
	"pod/quits":            `container work keeps exiting; it last exited with code 0 .*foreground`,
	"pod/oom":              `container work keeps running out of memory; .*its memory limit is 32Mi.*raise that limit`,
	"pod/second-crashes":   `container work keeps crashing; it last exited with code 6 .*-c work`,
	"pod/no-image":         `container work has not started: .*busybox:absent: not found.*imagePullSecrets`,
	"pod/never-pulled":     `container work has not started: ErrImageNeverPull: .*load the image on node-1`,
	"pod/no-volume":        `container work has not started: FailedMount: .*configmap "absent" not found.*create what is missing`,
}

func TestWhy(t *testing.T) {
	patches := t.TempDir()
	testbed.Must(t, os.CopyFS(patches, os.DirFS(testbed.Root("examples", "kubeadm", "patches"))))
	testbed.Must(t, os.WriteFile(filepath.Join(patches, "kubeletconfiguration+merge.yaml"), []byte(staticCPUs), 0o600))
	c := start(t, "--nodes=1", "--no-hello", "--patches="+patches)
	ns := c.Namespace(t)
	c.Apply(t, ns, brokenPods)

	// answers waits for the exit status and the pattern. No answer on the way may blame a sidecar for the Job, quote a container's
	// termination message, or steer the terminal.
	answers := func(t *testing.T, object string, status int, pattern string) {
		t.Helper()
		want := regexp.MustCompile("(?s)" + pattern)
		eventually(t, func() error {
			out, err := c.flyball("why", object, "-n", ns)
			for _, never := range []string{"helper exited with code 137", "private", "\x1b"} {
				if strings.Contains(out, never) {
					t.Fatalf("%q in:\n%s", never, out)
				}
			}
			code := 0
			if exit := new(exec.ExitError); errors.As(err, &exit) {
				code = exit.ExitCode()
			}
			if code != status || !want.MatchString(out) {
				return fmt.Errorf("want status %d and %s, got status %d (%w) and:\n%s", status, pattern, code, err, out)
			}
			t.Logf("flyball why %s\n%s", object, out)
			return nil
		})
	}
	const healthy, held = 0, 2
	parallel := func(name string, run func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t)
		})
	}

	for object, pattern := range whyAnswers {
		parallel(filepath.Base(object), func(t *testing.T) { answers(t, object, held, pattern) })
	}
	parallel("port-taken", func(t *testing.T) {
		answers(t, "pod/port-holder", healthy, `is healthy: is ready\n$`)
		c.Apply(t, ns, portTaken)
		answers(t, "pod/port-taken", held, `was rejected by the kubelet of node-1: NodePorts: .*hostPort`)
	})
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		name := "refused-" + strings.ToLower(kind)
		parallel(name, func(t *testing.T) {
			c.Apply(t, ns, fmt.Sprintf(refusedWorkload, kind, name))
			answers(t, kind+"/"+name, held, `was rejected by the kubelet of node-1: SysctlForbidden: .*allowedUnsafeSysctls`)
			c.Kubectl(t, "-n", ns, "delete", kind, name, "--wait=false")
		})
	}
	resize := func(t *testing.T, pod, resources string) {
		c.Kubectl(t, "-n", ns, "patch", pod, "--subresource=resize", "-p", `{"spec": {"containers": [{"name": "work", "resources": `+resources+`}]}}`)
	}
	parallel("infeasible", func(t *testing.T) {
		answers(t, "pod/infeasible", healthy, `is ready`)
		resize(t, "pod/infeasible", `{"requests": {"cpu": "60m"}, "limits": {"cpu": "60m"}}`)
		answers(t, "pod/infeasible", held, `has failed: is ready, but the resize of container work is infeasible: .*CPU Manager.*--subresource=resize`)
	})
	parallel("deferred", func(t *testing.T) {
		answers(t, "pod/deferred", healthy, `is ready`)
		all := c.Kubectl(t, "get", "node/node-1", "-o", "jsonpath={.status.allocatable.cpu}")
		resize(t, "pod/deferred", `{"requests": {"cpu": "`+all+`"}}`)
		answers(t, "pod/deferred", held, `is waiting: is ready, but the resize of container work is deferred: .*cpu.*describe node/node-1`)
		resize(t, "pod/deferred", `{"requests": {"cpu": "10m"}}`)
		answers(t, "pod/deferred", healthy, `is ready`)
	})
}
