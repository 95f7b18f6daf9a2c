package federation

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

const (
	job = `{apiVersion: batch/v1, kind: Job, metadata: {name: j, ` + optIn + `},
spec: {parallelism: 2, completions: 6, ttlSecondsAfterFinished: 9, template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}`
	started = `"startTime":"2020-01-01T00:00:00Z"`
	failed  = `{` + started + `,"failed":7,"conditions":[
{"type":"FailureTarget","status":"True","reason":"BackoffLimitExceeded"},{"type":"Failed","status":"True","reason":"BackoffLimitExceeded"}]}`
	ended = `{.status.conditions[?(@.type=="Complete")].type}{.status.conditions[?(@.type=="Failed")].reason}`
)

func testJobCompletes(t *testing.T, f *federation, ns string) {
	complete := `{` + started + `,"completionTime":"2020-01-01T00:0%d:00Z","active":0,"succeeded":3,
"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}`
	hub, a, b := f.everywhere(kind.Job, ns, "j")
	f.hub.Apply(t, ns, job)
	a.await(t, "{.spec.parallelism} {.spec.completions} {.spec.ttlSecondsAfterFinished}", "1 3 ")
	b.setStatus(t, `{`+started+`,"active":1,"succeeded":1}`)
	a.setStatus(t, fmt.Sprintf(complete, 1))
	hub.await(t, "{.status.active} {.status.succeeded} "+ended, "1 4 ")

	// A part that has ended still counts when it is deleted, and does not run again.
	a.delete(t)
	b.setStatus(t, fmt.Sprintf(complete, 2))
	hub.await(t, "{.status.succeeded} {.status.completionTime} "+ended, "6 2020-01-01T00:02:00Z Complete")
	f.awaitQuiet(t, ns)
	testbed.Must(t, a.is(t, "{.metadata.name}", gone))
}

func testJobFails(t *testing.T, f *federation, ns string) {
	hub, a, b := f.everywhere(kind.Job, ns, "j")
	f.hub.Apply(t, ns, job)
	b.setStatus(t, `{`+started+`,"active":1}`)
	hub.await(t, "{.status.active}", "1")
	a.setStatus(t, failed)
	b.await(t, "{.spec.suspend}", "true")
	hub.await(t, `{.status.conditions[?(@.type=="FailureTarget")].status} `+ended, "True ")
	b.setStatus(t, `{"active":0}`)
	hub.await(t, "{.status.failed} "+ended, "7 BackoffLimitExceeded")
}

func testAutoscaler(t *testing.T, f *federation, ns string) {
	const limits, list = "{.spec.minReplicas}-{.spec.maxReplicas}", `{.metadata.annotations.federation\.kubernetes\.io/hpa-target-cluster-list}`
	scaler, scalerA, scalerB := f.everywhere(kind.HorizontalPodAutoscaler, ns, "web")
	hub, a, b := f.everywhere(kind.Deployment, ns, "web")
	f.hub.Apply(t, ns, deployment("web", 2, "")+`---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, `+optIn+`},
spec: {minReplicas: 2, maxReplicas: 8, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	scalerA.await(t, limits, "1-4")
	hub.await(t, list, `{"Names":["a","b"]}`)

	a.run(t, 1)
	a.patch(t, `{"spec":{"replicas":4}}`)
	hub.await(t, replicas, "5")
	status := `{"currentReplicas":%d,"desiredReplicas":%[1]d,"lastScaleTime":"2020-01-01T00:00:00Z",
"currentMetrics":[{"type":"Resource","resource":{"name":"cpu","current":{"averageUtilization":%d}}}]}`
	scalerA.setStatus(t, fmt.Sprintf(status, 4, 100))
	scalerB.setStatus(t, fmt.Sprintf(status, 1, 50))
	scalerA.await(t, limits, "1-5")
	scalerB.await(t, limits, "1-3")
	scaler.await(t, "{.status.currentReplicas} {.status.currentMetrics[0].resource.current.averageUtilization}", "5 90")

	// Within the window nothing more is traded.
	scalerA.setStatus(t, fmt.Sprintf(status, 5, 100))
	scaler.await(t, "{.status.currentReplicas}", "6")
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(scalerA.is(t, limits, "1-5"), a.is(t, replicas, "4")))

	scaler.delete(t)
	hub.await(t, list, "")
	f.awaitQuiet(t, ns)
	testbed.Must(t, cmp.Or(a.is(t, replicas, "4"), b.is(t, replicas, "1")))
}
