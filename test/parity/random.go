package parity

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// randomScenario writes a scenario of edits, scalings, pod failures and deletions. Each move changes every
// workload once, since they are independent, and is followed by a checkpoint.
func randomScenario(seed uint64, moves int) string {
	w := &writer{Rand: rand.New(rand.NewPCG(seed, 0)), replicas: map[string]int{"web": 4, "db": 3, "set": 3, "agent": 3, "work": 2}}
	w.say("# The real program drops Events once an object has had 25, so long runs differ by chance.")
	w.say("ignore ^Event ")
	w.say("create Deployment/web {spec: {replicas: 4, revisionHistoryLimit: 2, strategy: %s}}", w.pick(
		"{type: Recreate}", "{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", "{rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}", "{rollingUpdate: {maxSurge: 50%, maxUnavailable: 25%}}"))
	w.say("create StatefulSet/db {spec: {replicas: 3, revisionHistoryLimit: 2, podManagementPolicy: %s}}", w.pick("OrderedReady", "Parallel"))
	w.say("create DaemonSet/agent {spec: {revisionHistoryLimit: 2, updateStrategy: {rollingUpdate: %s}}}", w.pick("{maxUnavailable: 1}", "{maxUnavailable: 2}", "{maxUnavailable: 0, maxSurge: 1}"))
	w.say("create ReplicaSet/set {spec: {replicas: 3}}")
	w.say("create Job/work {spec: {parallelism: 2, completions: 1000}}")
	w.say("create Service/web\ncreate Service/db {spec: {clusterIP: None}}")
	w.say("create PodDisruptionBudget/web {spec: {maxUnavailable: 30%%}}")
	w.say("create ResourceQuota/all {spec: {hard: {pods: 1000, count/replicasets.apps: 100}}}")
	w.say("await Deployment/web status.availableReplicas=4\nawait Job/work status.ready=2\ncompare")
	for range moves {
		w.disturb("Deployment", "web")
		w.disturb("StatefulSet", "db")
		w.disturb("DaemonSet", "agent")
		w.disturb("ReplicaSet", "set")
		w.disturbJob()
		w.say("compare")
	}
	return w.String()
}

type writer struct {
	*rand.Rand
	strings.Builder
	// replicas is each workload's size. While it is not 0 the workload has a pod.
	replicas    map[string]int
	jobFailures int
}

func (w *writer) say(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

func (w *writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *writer) disturb(kind, name string) {
	pod := "1 Pod/" + name + "-* status.phase=Running"
	switch move := w.IntN(8); {
	case move < 3:
		// Of the four images, one never gets ready.
		image, state := w.IntN(4)+1, "null"
		if image == 4 {
			state = "unready"
		}
		w.say("patch %s/%s {spec: {template: {metadata: {annotations: {%sstate: %s}}, spec: {containers: [{name: main, image: 'app:%d'}]}}}}", kind, name, simulation, state, image)
	case (move < 5 || w.replicas[name] == 0) && kind != "DaemonSet":
		w.replicas[name] = w.IntN(7)
		w.say("patch %s/%s {spec: {replicas: %d}}", kind, name, w.replicas[name])
	case move < 7:
		w.say("delete %s", pod)
	default:
		w.say("mark %s {state: failed}", pod)
	}
}

func (w *writer) disturbJob() {
	const pod = "1 Pod/work-* status.phase=Running"
	switch move := w.IntN(6); {
	case move < 2 || w.replicas["work"] == 0:
		w.replicas["work"] = w.IntN(5)
		w.say("patch Job/work {spec: {parallelism: %d}}", w.replicas["work"])
	case move == 2 && w.jobFailures < 2:
		// Each failure costs a back-off of ten seconds or more.
		w.jobFailures++
		w.say(w.pick("mark %s {state: failed}", "delete %s"), pod)
		w.say("await Job/work status.failed=%d", w.jobFailures)
	default:
		w.say("mark %s {state: succeeded}", pod)
		w.say("await 0 Pod/work-* status.phase=Running metadata.annotations.%sstate=succeeded", simulation)
	}
	w.say("await %d Pod/work-* status.phase=Running", w.replicas["work"])
}
