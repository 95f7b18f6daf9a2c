//go:build extended

package real

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flyball-io/flyball/test/testbed"
)

const replicas = 4

// appManifest is a web server as a careful team deploys it. A stopping pod serves for 3 s more, so a request fails if its
// endpoint is withdrawn later than that. It leaves a lost node 5 s after the taint, in place of 300.
var appManifest = fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
      containers:
        - name: web
          image: %s
          args: [netexec, --http-port=8080]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 3}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
`, replicas, agnhostImage)

// app is that web server in a namespace of its own.
type app struct {
	*cluster
	namespace string
	releases  int
}

func (c *cluster) deployApp(t *testing.T) *app {
	t.Helper()
	a := &app{cluster: c, namespace: c.Namespace(t)}
	c.Apply(t, a.namespace, appManifest)
	a.awaitRollout(t)
	return a
}

// release starts a rolling update.
func (a *app) release(t *testing.T) {
	t.Helper()
	a.releases++
	a.Kubectl(t, "-n", a.namespace, "set", "env", "deployment/web", fmt.Sprint("RELEASE=", a.releases))
}

// awaitRollout waits until exactly the wanted pods are left, and returns them.
func (a *app) awaitRollout(t *testing.T) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, func() error {
		d, err := a.Client.AppsV1().Deployments(a.namespace).Get(t.Context(), "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !isRolledOut(d) {
			return fmt.Errorf("the Deployment's status is %+v", d.Status)
		}
		if pods, err = a.pods(t); err != nil {
			return err
		}
		return testbed.Equal("pods", len(pods), replicas)
	})
	return pods
}

func isRolledOut(d *appsv1.Deployment) bool {
	s, want := d.Status, *d.Spec.Replicas
	return s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}

func (a *app) pods(t *testing.T) ([]corev1.Pod, error) {
	list, err := a.Client.CoreV1().Pods(a.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func uids(pods []corev1.Pod) sets.Set[types.UID] {
	all := sets.New[types.UID]()
	for _, pod := range pods {
		all.Insert(pod.UID)
	}
	return all
}

// history is what held of the app's pods at every moment that the API server recorded.
type history struct {
	fewestReady, mostAlive, made int
}

// record follows the app's pods until the returned function is called.
func (a *app) record(t *testing.T) (stop func() history) {
	t.Helper()
	api, options := a.Client.CoreV1().Pods(a.namespace), metav1.ListOptions{LabelSelector: "app=web"}
	list, err := api.List(t.Context(), options)
	testbed.Must(t, err)
	pods := map[types.UID]corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.UID] = pod
	}
	options.ResourceVersion = list.ResourceVersion
	ctx, cancel := context.WithCancel(t.Context())
	changes, err := api.Watch(ctx, options)
	testbed.Must(t, err)

	h := history{fewestReady: len(pods)}
	var following sync.WaitGroup
	following.Go(func() {
		for change := range changes.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok {
				break
			}
			pods[pod.UID] = *pod
			switch change.Type {
			case watch.Added:
				h.made++
			case watch.Deleted:
				delete(pods, pod.UID)
			}
			ready, alive := 0, 0
			for _, pod := range pods {
				if isReady(pod) {
					ready++
				}
				if pod.DeletionTimestamp == nil {
					alive++
				}
			}
			h.fewestReady, h.mostAlive = min(h.fewestReady, ready), max(h.mostAlive, alive)
		}
		if ctx.Err() == nil {
			t.Error("the watch of the pods ended early")
		}
	})
	stop = func() history {
		cancel()
		following.Wait()
		return h
	}
	t.Cleanup(func() { stop() })
	return stop
}

// traffic is a client on the control plane node that asks the app's Service several times a second, for some 20 minutes at most.
type traffic struct {
	*app
	// counted is how many lines of its log have been judged.
	counted int
}

func (a *app) sendTraffic(t *testing.T) *traffic {
	t.Helper()
	service, err := a.Client.CoreV1().Services(a.namespace).Get(t.Context(), "web", metav1.GetOptions{})
	testbed.Must(t, err)
	a.Apply(t, a.namespace, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: node-1
  restartPolicy: Never
  terminationGracePeriodSeconds: 0
  containers:
    - name: client
      image: %s
      command: [sh, -c, 'for i in $(seq 12000); do timeout 5 wget -q -O /dev/null http://%s/hostname 2>/dev/null && echo ok || echo failed; sleep 0.1; done']
`, busyboxImage, service.Spec.ClusterIP))
	tr := &traffic{app: a}
	tr.awaitAnswers(t)
	return tr
}

// count returns how the requests since the last count went.
func (tr *traffic) count(t *testing.T) (answered, failed int, err error) {
	log, err := tr.Client.CoreV1().Pods(tr.namespace).GetLogs("client", &corev1.PodLogOptions{}).DoRaw(t.Context())
	if err != nil {
		return 0, 0, err
	}
	lines := strings.Fields(string(log))[tr.counted:]
	tr.counted += len(lines)
	answered = strings.Count(strings.Join(lines, " "), "ok")
	return answered, len(lines) - answered, nil
}

// awaitAnswers waits for a run of answered requests so long that every endpoint must be alive.
func (tr *traffic) awaitAnswers(t *testing.T) {
	t.Helper()
	run := 0
	eventually(t, func() error {
		answered, failed, err := tr.count(t)
		if run += answered; failed > 0 {
			run = 0
		}
		if err != nil || run >= 30 {
			return err
		}
		return fmt.Errorf("only the last %d requests were answered", run)
	})
}

// expectNoLoss fails the test unless there were requests since the last count, and all were answered.
func (tr *traffic) expectNoLoss(t *testing.T) {
	t.Helper()
	time.Sleep(5 * time.Second) // A request that is lost now is logged only at its time limit.
	var answered, failed int
	eventually(t, func() (err error) {
		answered, failed, err = tr.count(t)
		return err
	})
	t.Logf("%d requests were answered, and %d failed", answered, failed)
	if failed > 0 || answered == 0 {
		t.Fail()
	}
}
