//go:build extended

// Package bench times flyball as processes on a fresh control plane. It needs a quiet machine.
package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/shards"
	"github.com/flyball-io/flyball/test/testbed"
)

func twoSlices(t *testing.T, bed *testbed.Bed) (collector, rest testbed.Program) {
	return shards.SliceProgram(t, bed, "gc", "garbagecollector"), shards.SliceProgram(t, bed, "main", "core", "-garbagecollector")
}

// timed reports how long after since the check first passes, to within 10 ms and the time of one check.
func timed(t *testing.T, what string, since time.Time, check func() error) {
	t.Helper()
	for err := check(); err != nil; err = check() {
		if time.Since(since) > 10*time.Minute {
			t.Fatalf("%s: %v", what, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Logf("RESULT %s: %.2f s", what, time.Since(since).Seconds())
}

func deploy(t *testing.T, bed *testbed.Bed, ns, name string, replicas int32) error {
	_, err := bed.Client.AppsV1().Deployments(ns).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: testbed.Selector(name), Template: testbed.Template(name)},
	}, metav1.CreateOptions{})
	return err
}

func available(t *testing.T, bed *testbed.Bed, ns, name string) func() error {
	return func() error {
		d, err := bed.Client.AppsV1().Deployments(ns).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return testbed.Equal("available", d.Status.AvailableReplicas, *d.Spec.Replicas)
	}
}

func TestDeadConversionWebhook(t *testing.T) {
	bed := testbed.Private(t)
	ns, doomed := bed.Namespace(t), bed.Namespace(t)
	const schemaOf = `served: true, schema: {openAPIV3Schema: {type: object}}`
	bed.Apply(t, ns, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, storage: true, `+schemaOf+`}, {name: v2, storage: false, `+schemaOf+`}]}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}`)
	collector, rest := twoSlices(t, bed)
	setUp := rest.Start(t, bed)
	testbed.Must(t, deploy(t, bed, ns, "web", 10))
	testbed.Eventually(t, available(t, bed, ns, "web"))
	setUp.Stop()
	bed.Kubectl(t, "patch", "crd", "widgets.example.com", "--type=merge", "-p",
		fmt.Sprintf(`{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://%s/"}}}}}`, testbed.FreeAddress(t)))
	testbed.Eventually(t, func() error {
		_, err := bed.Dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v2", Resource: "widgets"}).List(t.Context(), metav1.ListOptions{Limit: 500})
		return testbed.Equal("the list fails", err != nil, true)
	})

	testbed.Must(t, bed.Client.AppsV1().Deployments(ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	testbed.Must(t, bed.Client.CoreV1().Namespaces().Delete(t.Context(), doomed, metav1.DeleteOptions{}))
	started := time.Now()
	gc := collector.Start(t, bed)
	rest.Start(t, bed)
	timed(t, "from start until a Deployment's 10 pods are collected", started, func() error { return testbed.Equal("pods", len(bed.Pods(t, ns)), 0) })
	timed(t, "from start until a namespace without that kind is gone", started, func() error {
		_, err := bed.Client.CoreV1().Namespaces().Get(t.Context(), doomed, metav1.GetOptions{})
		return testbed.Equal("gone", apierrors.IsNotFound(err), true)
	})
	gc.AwaitLog(t, "cannot list and watch widgets.example.com")
}

func TestOneRolloutBeside300(t *testing.T) {
	bed := testbed.Private(t)
	collector, rest := twoSlices(t, bed)
	collector.Start(t, bed)
	rest.Start(t, bed).AwaitWork(t, bed)
	busy, quiet := bed.Namespace(t), bed.Namespace(t)
	_, err := kit.Each(10, func(lane int) (err error) {
		for i := 0; i < 30 && err == nil; i++ {
			err = deploy(t, bed, busy, fmt.Sprint("d-", lane, "-", i), 10)
		}
		return err
	})
	testbed.Must(t, err)
	for i := range 3 {
		name, started := fmt.Sprint("web-", i), time.Now()
		testbed.Must(t, deploy(t, bed, quiet, name, 10))
		timed(t, "one rollout of 10 pods beside 300", started, available(t, bed, quiet, name))
	}
	if made := len(bed.Pods(t, busy)); made == 3000 {
		t.Error("the busy namespace was done before the rollouts were")
	}
}

func TestHandOver(t *testing.T) {
	bed := testbed.Private(t)
	_, rest := twoSlices(t, bed)
	active := rest.Start(t, bed)
	active.AwaitWork(t, bed)
	ns := bed.Namespace(t)
	testbed.Must(t, deploy(t, bed, ns, "web", 1))
	replicas := 1
	handOver := func(what string) {
		standby := rest.Start(t, bed)
		standby.AwaitLog(t, "joined")
		time.Sleep(3 * time.Second) // Its caches fill.
		stopped := time.Now()
		active.Stop()
		replicas++
		_, err := bed.Client.AppsV1().Deployments(ns).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":`+strconv.Itoa(replicas)+`}}`), metav1.PatchOptions{})
		testbed.Must(t, err)
		timed(t, "from SIGTERM until the standby has made a pod, "+what, stopped, func() error { return testbed.Equal("pods", len(bed.Pods(t, ns)), replicas) })
		active = standby
	}
	for range 3 {
		handOver("small caches")
	}
	crowd := bed.Namespace(t)
	testbed.Must(t, deploy(t, bed, crowd, "crowd", 1500))
	testbed.Eventually(t, available(t, bed, crowd, "crowd"))
	for range 3 {
		handOver("1,500 pods")
	}
}

func TestASettledMinute(t *testing.T) {
	bed := testbed.Private(t, "--audit")
	shards.SliceProgram(t, bed, "main", "*", "-garbagecollector").Start(t, bed).AwaitWork(t, bed)
	shards.SliceProgram(t, bed, "gc", "garbagecollector").Start(t, bed)
	ns := bed.Namespace(t)
	testbed.Must(t, deploy(t, bed, ns, "web", 10))
	_, err := bed.Client.CoreV1().Services(ns).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
	testbed.Eventually(t, available(t, bed, ns, "web"))
	time.Sleep(15 * time.Second)
	from := time.Now()
	time.Sleep(time.Minute)

	log, err := os.Open(filepath.Join(bed.Dir, "audit.log"))
	testbed.Must(t, err)
	defer log.Close()
	counts := map[string]int{}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var e auditv1.Event
		testbed.Must(t, json.Unmarshal(lines.Bytes(), &e))
		switch {
		case e.RequestReceivedTimestamp.Time.Before(from) || !strings.Contains(e.User.Username, ":flyball-") || e.Verb == "watch":
		case e.ObjectRef == nil:
			counts["discovery"]++
		case e.Verb == "update" && e.ObjectRef.Resource == "leases":
			counts[e.ObjectRef.Name]++
		default:
			t.Errorf("a settled cluster cost %s %s", e.Verb, e.RequestURI)
		}
	}
	t.Logf("RESULT requests in a settled minute, beside watches: %v", counts)
}
