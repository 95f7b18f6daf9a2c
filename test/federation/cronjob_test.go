package federation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// dueCronJob applies a daily CronJob whose last run has been missed, and whose next is hours away.
func dueCronJob(t *testing.T, f *federation, ns, annotations string) (hub, a, b object) {
	t.Helper()
	due := time.Now().UTC().Add(-2 * time.Hour)
	f.hub.Apply(t, ns, fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup, %s, annotations: {%s}},
spec: {schedule: "0 %d * * *", timeZone: Etc/UTC, jobTemplate: {spec: {parallelism: 2, template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}}}`,
		optIn, annotations, due.Hour()))
	hub, a, b = f.everywhere(kind.CronJob, ns, "backup")
	hub.setStatus(t, fmt.Sprintf(`{"lastScheduleTime":%q}`, due.Add(-12*time.Hour).Format(time.RFC3339)))
	return hub, a, b
}

// countJobs checks how many Jobs the hub has, and the members together.
func (f *federation) countJobs(t *testing.T, ns string, onHub, inMembers int) error {
	count := func(bed *testbed.Bed) int {
		list, err := bed.Client.BatchV1().Jobs(ns).List(t.Context(), metav1.ListOptions{})
		testbed.Must(t, err)
		return len(list.Items)
	}
	return cmp.Or(testbed.Equal("Jobs on the hub", count(f.hub), onHub), testbed.Equal("Jobs in the members", count(f.a.Bed)+count(f.b.Bed), inMembers))
}

const activeRun = "{.status.active[*].name}"

func testCronJobFiresOnce(t *testing.T, f *federation, ns string) {
	hub, a, b := dueCronJob(t, f, ns, "")
	testbed.Eventually(t, func() error { return f.countJobs(t, ns, 1, 1) })
	hub.await(t, members, "a: in place; b: in place")
	testbed.Consistently(t, time.Second, func() error {
		// The first generation was never anything but suspended.
		const suspended = "{.spec.suspend} {.metadata.generation}"
		return cmp.Or(f.countJobs(t, ns, 1, 1), a.is(t, suspended, "true 1"), b.is(t, suspended, "true 1"))
	})

	_, run, other := f.everywhere(kind.Job, ns, hub.read(t, activeRun))
	if run.read(t, "{.metadata.name}") == gone {
		run = other
	}
	testbed.Must(t, run.is(t, "{.spec.parallelism}", "2"))
	run.setStatus(t, `{`+started+`,"completionTime":"2020-01-01T00:01:00Z","succeeded":2,
"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}`)
	hub.await(t, activeRun+"{.status.lastSuccessfulTime}", "2020-01-01T00:01:00Z")
}

func testStrandedRun(t *testing.T, f *federation, ns string) {
	hub, _, _ := dueCronJob(t, f, ns, onlyIn("nowhere"))
	testbed.Eventually(t, func() error { return f.countJobs(t, ns, 1, 0) })
	testbed.Consistently(t, time.Second, func() error { return f.countJobs(t, ns, 1, 0) })
	hub.annotate(t, selectorKey, selecting("b"))
	at(f.b.Bed, kind.Job, ns, hub.read(t, activeRun)).awaitCopy(t)
	testbed.Must(t, f.countJobs(t, ns, 1, 1))
}

func testCronJobInEach(t *testing.T, f *federation, ns string) {
	f.hub.Apply(t, ns, "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: each}, spec: {replicas: Each}}")
	_, a, b := dueCronJob(t, f, ns, "flyball.io/placement-policy: each")
	a.await(t, "{.spec.suspend}", "false")
	b.await(t, "{.spec.suspend}", "false")
	testbed.Consistently(t, time.Second, func() error { return f.countJobs(t, ns, 0, 0) })
}

// testCronJobHandOver begins with copies that fire, as they do after an upgrade too.
func testCronJobHandOver(t *testing.T, f *federation, ns string) {
	f.hub.Apply(t, ns, "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: each}, spec: {replicas: Each}}")
	hub, a, b := dueCronJob(t, f, ns, "flyball.io/placement-policy: each")
	b.awaitCopy(t)
	fired := time.Now().UTC().Format(time.RFC3339)
	a.setStatus(t, fmt.Sprintf(`{"lastScheduleTime":%q}`, fired))
	hub.patch(t, `{"metadata":{"annotations":{"flyball.io/placement-policy":null}}}`)
	testbed.Eventually(t, func() error {
		record := hub.read(t, `{.metadata.annotations.flyball\.io/placement}`)
		return testbed.Equal("the hub schedules it", strings.Contains(record, `"scheduled":true`), true)
	})
	testbed.Consistently(t, time.Second, func() error {
		return cmp.Or(a.is(t, "{.spec.suspend}", "true"), b.is(t, "{.spec.suspend}", "true"), hub.is(t, "{.status.lastScheduleTime}", fired), f.countJobs(t, ns, 0, 0))
	})
}

func TestARunInALostMemberIsNotRepeated(t *testing.T) {
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(1)})
	f.hub.Run(t, f.controllers(t, "federation-cronjob-controller")...)
	ns := f.namespace(t)
	f.hub.Apply(t, ns, deployment("web", 1, onlyIn("b")))
	at(f.b.Bed, kind.Deployment, ns, "web").awaitCopy(t)
	hub, _, _ := dueCronJob(t, f, ns, "")
	testbed.Eventually(t, func() error { return f.countJobs(t, ns, 1, 1) })
	hub.await(t, "{.status.active[*].kind}", "Job")
	run, _, inB := f.everywhere(kind.Job, ns, hub.read(t, activeRun))
	inB.setStatus(t, `{`+started+`,"active":1}`)
	run.await(t, "{.status.active}", "1")

	f.b.cut()
	run.await(t, ended, "MemberLost")
	hub.await(t, activeRun, "")
	f.b.mend()
	f.awaitCluster(t, "b", "ClusterReady")
	testbed.Consistently(t, time.Second, func() error { return f.countJobs(t, ns, 1, 1) })
}

func TestAHookRunsAgainWhileAMemberIsLost(t *testing.T) {
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(1)})
	ns := f.namespace(t)
	f.setPolicy(t, ns, "replicas: Each")
	hub, a, b := f.everywhere(kind.Job, ns, "migrate")
	run := func(image string) {
		hub.awaitGone(t)
		f.hub.Apply(t, ns, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, %s, annotations: {helm.sh/hook: pre-upgrade, %s}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: %s}]}}}}`, optIn, underP, image))
		a.await(t, stagedImage, image)
	}
	run("first")
	b.awaitCopy(t)
	f.b.cut()
	hub.delete(t)
	run("second")
	f.b.mend()
	b.awaitGone(t)
}
