package why_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestWorkloads(t *testing.T) {
	first := newScene(t)
	first.apply(deployment("web", "ready", ""))
	first.why("deploy/web", held, "Deployment/web is waiting", "deployment-controller: nobody runs it", "flyball run --controllers=deployment-controller")
	first.as("deployments, replicasets").why("deploy/web", held, "who runs deployment-controller: unknown", "forbidden")

	controllers := run(t, first.Bed, new(config.Config), "deployment-controller", "replicaset-controller", "persistentvolume-binder-controller")
	if out := first.why("deploy/web", healthy); out != "Deployment/web is healthy: 2 of 2 available\n" {
		t.Errorf("a healthy object gave %q", out)
	}
	scenes(t, workloadScenes)

	// The status now stands still, and says that all is well.
	controllers.Stop()
	pod := first.Pods(t, first.ns)[0].Name
	testbed.Must(t, first.Client.CoreV1().Pods(first.ns).Delete(t.Context(), pod, *metav1.NewDeleteOptions(0)))
	first.why("deploy/web", held, "2 of 2 available, but", "1 of 2 available", "replicaset-controller: nobody runs it")
}

// workloadScenes hold whichever program runs the controllers.
var workloadScenes = map[string]func(scene){
	"unschedulable": func(s scene) {
		s.apply(deployment("web", "ready", "nodeSelector: {disk: none}"))
		s.why("deployment/web", held, "0 of 2 available", "ReplicaSet/web-", "Pod/web-", "and 1 more like it: cannot be scheduled", "node affinity/selector", "→ add a node")
	},
	"a rollout to pods that are never ready": func(s scene) {
		s.apply(deployment("web", "ready", ""))
		s.why("deployments.apps/web", healthy)
		s.apply(deployment("web", "unready", ""))
		s.why("Deployment.v1.apps/web", held, "2 of 2 available, 2 not yet updated", "ReplicaSet/web-", "Pod/web-", "container main runs and is not ready", "→ check its readiness probe")
	},
	"claim": func(s scene) {
		s.apply(deployment("web", "ready", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"))
		s.why("deploy/web", held, "Pod/web-", "PersistentVolumeClaim/data: does not exist")
		s.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		s.why("deploy/web", held, "Pod/web-", "PersistentVolumeClaim/data: is not bound", "StorageClass/fast: does not exist", "→ create it")

		out, _ := s.flyball("why", "pvc", "data", "-n", s.ns, "-o", "json")
		var answer diagnosis.Finding
		testbed.Must(s.t, json.Unmarshal([]byte(out), &answer))
		class := diagnosis.Ref{Group: "storage.k8s.io", Kind: "StorageClass", Name: "fast"}
		if answer.State != diagnosis.Waiting || answer.Object.Namespace != s.ns || len(answer.Causes) != 1 || answer.Causes[0].Object != class || answer.Causes[0].Advice == "" {
			s.t.Errorf("-o json gave %s", out)
		}
	},
	"what may not be read is unknown": func(s scene) {
		s.apply(deployment("web", "ready", ""))
		s.why("deploy/web", healthy)
		asker := s.as("deployments, replicasets")
		asker.why("deploy/web", unknown, "Deployment/web is unknown", "its pods: unknown", "forbidden")
		asker.why("cm/any", unknown, "ConfigMap/any is unknown", "forbidden")
		if out, code := asker.flyball("why", "deploy/web"); code != unknown || !strings.Contains(out, "2 of 2") {
			s.t.Errorf("in the context's namespace: status %d, %s", code, out)
		}
		if out, code := asker.flyball("why", "deploy/web", "--context", "dead"); code != unknown || !strings.HasPrefix(out, "deploy/web is unknown") {
			s.t.Errorf("with no server: status %d, %s", code, out)
		}
	},
	"mistakes": func(s scene) {
		s.why("deploy/none", mistaken, `there is no Deployment "none" in the namespace`)
		s.why("deploymnet/web", mistaken, `did you mean "deployment"?`)
		s.why("deploy.batch/web", mistaken, `did you mean "deployments.apps"?`)
		s.ns = "a/b"
		s.why("deploy/web", mistaken, `--namespace: "a/b"`)
		s.why("web", mistaken, "KIND/NAME")
		s.why("deploy/a/b", mistaken, "KIND/NAME")
	},
	"text from the cluster stays text": func(s scene) {
		s.apply(`{apiVersion: v1, kind: Pod, metadata: {name: odd}, spec: {schedulerName: none, containers: [{name: main, image: app}]}}`)
		s.why("po/odd", held, "no scheduler has looked at it", "the scheduler none")
		patch := `{"status":{"phase":"Failed","reason":"Evicted","message":"a\u001b[2Jb\n└─ c\u202ed"}}`
		_, err := s.Client.CoreV1().Pods(s.ns).Patch(s.t.Context(), "odd", "application/merge-patch+json", []byte(patch), metav1.PatchOptions{}, "status")
		testbed.Must(s.t, err)
		s.why("po/odd", held, `Pod/odd has failed: Evicted: a\x1b[2Jb └─ c\u202ed`+"\n→")
	},
}

func TestPlugin(t *testing.T) {
	s, dir := newScene(t), t.TempDir()
	testbed.Must(t, os.Symlink(testbed.Root("bin", "flyball"), filepath.Join(dir, "kubectl-flyball")))
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {password: hunter2hunter2}}`)
	for want, args := range map[string][]string{
		"Secret/key is healthy: reports nothing that it waits for\n": {"-n", s.ns, "why", "secret/key"},
		"kubectl flyball why KIND/NAME":                              {"why", "--help"},
		"CONTROLLER":                                                 {"status", "-n", s.ns},
	} {
		cmd := testbed.Command(filepath.Join(dir, "kubectl-flyball"), append(args, "--kubeconfig", s.Kubeconfig)...)
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%q: %v, and no %q in:\n%s", args, err, want, out)
		}
	}
}
