package skew

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/core/storage/ephemeral"
	"github.com/flyball-io/flyball/internal/core/storage/resourceclaim"
	"github.com/flyball-io/flyball/internal/core/workload/cronjob"
	"github.com/flyball-io/flyball/internal/core/workload/daemonset"
	"github.com/flyball-io/flyball/internal/core/workload/deployment"
	"github.com/flyball-io/flyball/internal/core/workload/job"
	"github.com/flyball-io/flyball/internal/core/workload/replicaset"
	"github.com/flyball-io/flyball/internal/core/workload/statefulset"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// template has new fields in the spec, in items with a key, and in one of two items that are otherwise equal.
func template(scheduler, restartPolicy string) string {
	return fmt.Sprintf(`{metadata: {labels: {app: a}}, spec: {schedulerName: %s, restartPolicy: %s,
    tolerations: [{key: k}, {key: k, value: newer-value}],
    containers: [{name: side, image: i}, {name: main, image: i, workingDir: newer-dir, env: [{name: A, value: newer-a}]}]}}`, scheduler, restartPolicy)
}

// madeFrom checks that the pod has the new fields of template(scheduler), and each in its place.
func madeFrom(pod corev1.Pod, scheduler string) error {
	tolerations := slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key != "k" })
	side, main := pod.Spec.Containers[0], pod.Spec.Containers[1]
	got := []string{pod.Spec.SchedulerName, tolerations[0].Value, tolerations[1].Value, side.WorkingDir, main.WorkingDir, main.Env[0].Value}
	return testbed.Equal("new fields of pod "+pod.Name, strings.Join(got, ","), scheduler+",,newer-value,,newer-dir,newer-a")
}

// awaitPod waits for the namespace to have just one pod, made from template(scheduler).
func awaitPod(t *testing.T, bed *testbed.Bed, ns, scheduler string) (pod corev1.Pod) {
	t.Helper()
	testbed.Eventually(t, func() error {
		pods := bed.Pods(t, ns)
		if len(pods) != 1 {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		pod = pods[0]
		return madeFrom(pod, scheduler)
	})
	return pod
}

func TestPodsGetTheNewFieldsOfTheirTemplate(t *testing.T) {
	const apps = "{apiVersion: apps/v1, metadata: {name: a}, kind: %s, spec: {selector: {matchLabels: {app: a}}, %s template: %%s}}"
	for name, c := range map[string]struct {
		controllers []loop.Controller
		document    string
		restart     string
		rollsOut    bool
	}{
		"ReplicaSet": {controllers: []loop.Controller{replicaset.Controller}, document: fmt.Sprintf(apps, "ReplicaSet", "")},
		"ReplicationController": {
			controllers: []loop.Controller{replicaset.ReplicationController},
			document:    "{apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {template: %s}}",
		},
		"Deployment": {
			controllers: []loop.Controller{deployment.Controller, replicaset.Controller}, rollsOut: true,
			document: fmt.Sprintf(apps, "Deployment", "strategy: {type: Recreate},"),
		},
		"DaemonSet": {controllers: []loop.Controller{daemonset.Controller}, document: fmt.Sprintf(apps, "DaemonSet", ""), rollsOut: true},
		"StatefulSet": {
			controllers: []loop.Controller{statefulset.Controller(statefulset.Options{ReplaceStuckPods: true})}, rollsOut: true,
			document: fmt.Sprintf(apps, "StatefulSet", ""),
		},
		"Job": {
			controllers: []loop.Controller{job.Controller}, restart: "Never",
			document: "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {completions: 1, completionMode: Indexed, template: %s}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bed := testbed.Shared(t)
			ns, server := bed.Namespace(t), startNewer(t, bed)
			apply := func(scheduler string) {
				bed.Apply(t, ns, fmt.Sprintf(c.document, template(scheduler, cmp.Or(c.restart, "Always"))))
			}
			// The new fields first show in a watch, as they do when the server is upgraded under flyball.
			p := server.run(t, bed, c.controllers...)
			apply("newer-1")
			pod := awaitPod(t, bed, ns, "newer-1")
			if c.rollsOut {
				apply("newer-2")
				pod = awaitPod(t, bed, ns, "newer-2")
			}
			p.AwaitPause(t, ns)
			p.Stop()
			if _, inJSON := server.inJSON.Load("pods"); inJSON {
				t.Error("pods are watched in JSON, although nothing is copied from them")
			}

			// Now they first show in a list. The workload is settled, and what replaces its pod is the same.
			p = startNewer(t, bed).run(t, bed, c.controllers...)
			p.AwaitQuiet(t, ns)
			if writes := p.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Namespace == ns }); len(writes) > 0 {
				t.Errorf("a new process wrote to a settled workload: %+v", writes)
			}
			testbed.Must(t, testbed.Equal("pod", awaitPod(t, bed, ns, pod.Spec.SchedulerName).UID, pod.UID))
		})
	}
}

func TestStatefulSetClaimsAndEarlierRevisions(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	p := startNewer(t, bed).run(t, bed, statefulset.Controller(statefulset.Options{}))
	apply := func(scheduler string) {
		bed.Apply(t, ns, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}},
  updateStrategy: {rollingUpdate: {partition: 1}}, template: `+template(scheduler, "Always")+`,
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: newer-class, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`)
	}
	apply("newer-1")
	first := awaitPod(t, bed, ns, "newer-1")
	awaitClaim(t, bed, ns, "data-a-0")
	p.AwaitQuiet(t, ns)

	apply("newer-2")
	testbed.Eventually(t, func() error {
		set, err := bed.Client.AppsV1().StatefulSets(ns).Get(t.Context(), "a", metav1.GetOptions{})
		if err == nil && set.Status.CurrentRevision == set.Status.UpdateRevision {
			err = errors.New("the edit has no revision")
		}
		return err
	})
	// The pod lies below the partition, so it comes back from the earlier revision.
	testbed.Must(t, bed.Client.CoreV1().Pods(ns).Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
	if awaitPod(t, bed, ns, "newer-1").UID == first.UID {
		t.Error("the pod was not replaced")
	}

	bed.Kubectl(t, "rollout", "undo", "-n", ns, "statefulset/a")
	set, err := bed.Client.AppsV1().StatefulSets(ns).Get(t.Context(), "a", metav1.GetOptions{})
	testbed.Must(t, err)
	testbed.Must(t, madeFrom(corev1.Pod{Spec: set.Spec.Template.Spec}, "newer-1"))
}

func awaitClaim(t *testing.T, bed *testbed.Bed, ns, name string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		claim, err := bed.Client.CoreV1().PersistentVolumeClaims(ns).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return testbed.Equal("class", *cmp.Or(claim.Spec.StorageClassName, new("")), "newer-class")
	})
}

func TestJobsGetTheNewFieldsOfTheirCronJob(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Apply(t, ns, `{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: "* * * * *", concurrencyPolicy: Forbid,
  jobTemplate: {spec: {managedBy: newer-example.com/runner, template: `+template("newer-1", "Never")+`}}}}`)
	overdue := fmt.Appendf(nil, `{"status":{"lastScheduleTime":%q}}`, time.Now().Add(-2*time.Minute).UTC().Format(time.RFC3339))
	_, err := bed.Client.BatchV1().CronJobs(ns).Patch(t.Context(), "a", types.MergePatchType, overdue, metav1.PatchOptions{}, "status")
	testbed.Must(t, err)
	startNewer(t, bed).run(t, bed, cronjob.Controller)
	testbed.Eventually(t, func() error {
		jobs, err := bed.Client.BatchV1().Jobs(ns).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(jobs.Items) != 1 {
			return cmp.Or(err, errors.New("there is not just one Job"))
		}
		spec := jobs.Items[0].Spec
		return errors.Join(
			testbed.Equal("managedBy", *cmp.Or(spec.ManagedBy, new("")), "newer-example.com/runner"),
			madeFrom(corev1.Pod{Spec: spec.Template.Spec}, "newer-1"))
	})
}

func TestAPodsClaimsGetTheNewFieldsOfTheirTemplates(t *testing.T) {
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	startNewer(t, bed).run(t, bed, ephemeral.Controller, resourceclaim.Controller)
	bed.Apply(t, ns, `
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: newer-gpu}}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: main, image: i}], resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}],
  volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: newer-class, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}`)
	t.Run("ephemeral volume", func(t *testing.T) { awaitClaim(t, bed, ns, "a-data") })
	t.Run("resource claim", func(t *testing.T) {
		testbed.Eventually(t, func() error {
			claims, err := bed.Client.ResourceV1().ResourceClaims(ns).List(t.Context(), metav1.ListOptions{})
			if err != nil || len(claims.Items) != 1 {
				return cmp.Or(err, errors.New("there is not just one claim"))
			}
			return testbed.Equal("class", claims.Items[0].Spec.Devices.Requests[0].Exactly.DeviceClassName, "newer-gpu")
		})
	})
}

func TestAnOlderServerOfAMixedControlPlaneMakesNothingWithoutTheNewFields(t *testing.T) {
	bed := testbed.Shared(t)
	ns, server := bed.Namespace(t), startNewer(t, bed)
	server.run(t, bed, deployment.Controller, replicaset.Controller)
	server.olderTakesCreates.Store(true)
	bed.Apply(t, ns, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: "+template("newer-1", "Always")+"}}")
	bed.AwaitEvent(t, ns, "a", "ReplicaSetCreateError", `unknown field "spec.template.spec.SchedulerName"`)
	sets, err := bed.Client.AppsV1().ReplicaSets(ns).List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, cmp.Or(err, testbed.Equal("ReplicaSets", len(sets.Items), 0)))

	server.olderTakesCreates.Store(false)
	awaitPod(t, bed, ns, "newer-1")
}
