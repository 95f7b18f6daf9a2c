package diagnosis

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// outline is a finding on one line: state: message (causes) >leads @controller → advice.
func outline(f Finding) string {
	text := string(f.State) + ": " + f.Message
	for _, cause := range f.Causes {
		text += " (" + cause.Subject + " " + outline(cause) + ")"
	}
	for _, lead := range f.Leads {
		text += " >" + lead.String()
	}
	if f.Controller != "" {
		text += " @" + f.Controller
	}
	if f.Advice != "" {
		text += " → " + f.Advice
	}
	return text
}

// row wants an outline, in which "…" stands for any text.
type row struct {
	name string
	got  Finding
	want string
}

func check(t *testing.T, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			got := outline(r.got)
			pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(r.want), "…", ".*") + "$"
			if !regexp.MustCompile(pattern).MatchString(got) {
				t.Errorf("\n got %s\nwant %s", got, r.want)
			}
		})
	}
}

// maker returns a function that makes objects of a kind, named x in the namespace ns, from the inside of a YAML map.
func maker(t *testing.T, apiVersion, kind string) func(fields string) Object {
	return func(fields string) Object {
		obj := new(unstructured.Unstructured)
		if err := yaml.Unmarshal([]byte("{"+fields+"}"), &obj.Object); err != nil {
			t.Fatal(err)
		}
		obj.SetAPIVersion(apiVersion)
		obj.SetKind(kind)
		obj.SetNamespace("ns")
		obj.SetName("x")
		return obj
	}
}

const readyPod = `status: {conditions: [{type: Ready, status: "True"}]}`

func TestPod(t *testing.T) {
	pod := maker(t, "v1", "Pod")
	with := func(container string) Object {
		return pod(`spec: {nodeName: n1}, status: {phase: Running, containerStatuses: [{name: main, ` + container + `}]}`)
	}
	check(t, []row{
		{"init container", Pod(pod(`spec: {nodeName: n1}, status: {initContainerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {running: {}}}]}`), nil, time.Time{}),
			"waiting: init container b is still running…"},
		{"ready containers leave the node", Pod(with(`ready: true`), nil, time.Time{}), "waiting: is not ready, though no container is at fault >Node/n1…"},
		{"readiness gate", Pod(pod(`spec: {nodeName: n1, readinessGates: [{conditionType: lb}]}, status: {containerStatuses: [{ready: true}]}`), nil, time.Time{}),
			"waiting: its readiness gate lb is not True…"},
		{"scheduling gate", Pod(pod(`spec: {schedulingGates: [{name: queue}]}`), nil, time.Time{}), "waiting: is held by the scheduling gate queue…"},
		{"an ephemeral claim is named after its pod", Pod(pod(`spec: {volumes: [{name: tmp, ephemeral: {}}, {name: other, emptyDir: {}}]}`), nil, time.Time{}),
			"waiting: no scheduler has looked at it >PersistentVolumeClaim/x-tmp →…"},
	})
}

func TestWorkloads(t *testing.T) {
	set, daemons, job, cron := maker(t, "apps/v1", "StatefulSet"), maker(t, "apps/v1", "DaemonSet"), maker(t, "batch/v1", "Job"), maker(t, "batch/v1", "CronJob")
	pod, none := maker(t, "v1", "Pod"), Pods{All: true}
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	refusal := func(message string) Finding {
		return Job(job(`spec: {}`), none, Event{"FailedCreate", message}, now).Causes[0]
	}
	const ranAt11 = `status: {lastScheduleTime: "2030-01-01T11:00:00Z", active: [{name: old}]}`
	check(t, []row{
		{"paused", Deployment(maker(t, "apps/v1", "Deployment")(`spec: {replicas: 1, paused: true}, status: {replicas: 1, availableReplicas: 1}`), nil),
			"waiting: 1 of 1 available, 1 not yet updated; the rollout is paused → resume it with `kubectl -n ns rollout resume deployment/x`"},
		{"a partition is as far as it goes",
			Replicated(set(`spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {replicas: 3, availableReplicas: 3, updatedReplicas: 1}`), Pods{}, Event{}, now),
			"healthy: 3 of 3 available"},
		{"an old refusal does not hide the pod that an ordered set waits for",
			Replicated(set(`spec: {replicas: 2, podManagementPolicy: OrderedReady}, status: {updatedReplicas: 1}`), Pods{Items: []Object{pod(``)}, All: true}, Event{"FailedCreate", "once"}, now),
			"waiting: 0 of 2 available >Pod/x @statefulset-controller"},
		{"an ordered set waits for a pod of the template that was taken back",
			Replicated(set(`spec: {replicas: 1, podManagementPolicy: OrderedReady}, status: {updateRevision: good}`),
				Pods{Items: []Object{pod(`metadata: {labels: {controller-revision-hash: bad}}`)}, All: true}, Event{}, now).Causes[0],
			"waiting: it is of an earlier template, and the StatefulSet replaces no pod while one is not ready → if the template has been mended, run `kubectl -n ns delete pod/x`"},
		{"daemons refused", Replicated(daemons(`status: {desiredNumberScheduled: 2}`), none, Event{"FailedCreate", "violates PodSecurity"}, now),
			"waiting: 0 of 2 available; new pods are refused (the API server waiting: violates PodSecurity…"},
		{"failed Job", Job(job(`spec: {}, status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}`), Pods{Items: []Object{pod(`status: {phase: Failed}`)}}, Event{}, now),
			"failed: BackoffLimitExceeded >Pod/x…"},
		{"suspended Job", Job(job(`spec: {suspend: true}`), none, Event{}, now), "waiting: is suspended…"},
		{"another's Job", Job(job(`spec: {managedBy: example.com/queue}`), none, Event{}, now), "waiting: 0 active, 0 succeeded, 0 failed → spec.managedBy leaves it to example.com/queue…"},
		{"quota wants limits", refusal(`pods "x" is forbidden: failed quota: q: must specify limits.cpu for: main`), "waiting: must specify limits.cpu for: main → give each container…"},
		{"quota uncounted", refusal(`status unknown for quota: q, resources: pods`), "waiting: its usage has not been counted @resourcequota-controller"},
		{"no default account", refusal(`serviceaccount "default" not found`), "waiting: does not exist @serviceaccount-controller"},
		{"webhook", refusal(`failed calling webhook "w"`), `waiting: failed calling webhook "w" → bring that webhook back…`},
		{"CronJob overdue", CronJob(cron(`spec: {schedule: "*/5 * * * *", concurrencyPolicy: Forbid}, `+ranAt11), nil, now, Event{}),
			"waiting: has not started the run of 2030-01-01T11:05:00Z >Job/old @cronjob-controller"},
		{"CronJob in an unknown zone", CronJob(cron(`spec: {schedule: "30 11 * * *"}, `+ranAt11), nil, now, Event{}), "healthy: no run is overdue"},
		{"CronJob in its own zone", CronJob(cron(`spec: {schedule: "30 11 * * *", timeZone: UTC}, `+ranAt11), nil, now, Event{}), "waiting: has not started the run of 2030-01-01T11:30:00Z…"},
	})
}

func TestClaimsAndServices(t *testing.T) {
	claim, class, pod := maker(t, "v1", "PersistentVolumeClaim"), maker(t, "storage.k8s.io/v1", "StorageClass"), maker(t, "v1", "Pod")
	service, endpoints := maker(t, "v1", "Service"), maker(t, "discovery.k8s.io/v1", "EndpointSlice")
	web := service(`spec: {selector: {app: web}}`)
	user := pod(`spec: {nodeName: n1, volumes: [{persistentVolumeClaim: {claimName: x}}]}`)
	check(t, []row{
		{"no class", Claim(claim(``), nil, nil, Event{}), "waiting: is not bound: it has no StorageClass…"},
		{"provisioner", Claim(claim(`metadata: {annotations: {volume.kubernetes.io/storage-provisioner: disks}}`), class(``), nil, Event{Message: "out of space"}),
			"waiting: is not bound: disks has not made its volume; out of space…"},
		{"first consumer", Claim(claim(``), class(`volumeBindingMode: WaitForFirstConsumer`), nil, Event{}), "waiting: is bound only once a pod that uses it is scheduled…"},
		{"lost", Claim(claim(`spec: {volumeName: v}, status: {phase: Lost}`), nil, nil, Event{}), "failed: has lost its volume v…"},
		{"in use", Finalizer(claim(``), ClaimProtection, SearchResult{Objects: []Object{pod(`spec: {nodeName: n1}`), user}}),
			"waiting: belongs to persistentvolumeclaim-protection-controller, which waits for Pod/x to go (Pod/x waiting: uses the claim…"},
		{"selects nothing", Service(web, nil, nil, Event{}), "waiting: has no endpoint: no pod matches app=web…"},
		{"unready pods", Service(web, []Object{endpoints(`endpoints: [{conditions: {ready: false}}]`)}, []Object{pod(``)}, Event{}), "waiting: has no ready endpoint >Pod/x @endpointslice-controller"},
		{"ready pods and no slice", Service(web, nil, []Object{pod(readyPod), pod(``)}, Event{}), "waiting: has no ready endpoint @endpointslice-controller"},
		{"serving", Service(web, []Object{endpoints(`endpoints: [{}]`)}, nil, Event{}), "healthy: has a ready endpoint"},
		{"no balancer", Address(service(`spec: {type: LoadBalancer}`), Event{}), "waiting: has not been given an address → run a cloud controller manager…"},
	})
}

func TestDeleting(t *testing.T) {
	pod, now := maker(t, "v1", "Pod"), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	stopping := pod(`metadata: {deletionTimestamp: "2030-01-01T12:00:00Z", deletionGracePeriodSeconds: 30}, spec: {nodeName: n1}`)
	check(t, []row{
		{"within its grace", Deleting(stopping, nil, now.Add(-time.Second)), "waiting: terminating since 2030-01-01T11:59:30Z → wait: it has 30s to stop"},
		{"past its grace", Deleting(stopping, nil, now), "waiting: terminating since 2030-01-01T11:59:30Z; its node has not reported that it stopped >Node/n1…"},
		{"what is going is named first", Finalizer(pod(``), "foregroundDeletion", SearchResult{Objects: []Object{maker(t, "v1", "Service")(``), stopping}}),
			"waiting: belongs to garbage-collector-controller, which waits for Pod/x and 1 more to go >Pod/x @garbage-collector-controller"},
	})
}

func TestMemberReports(t *testing.T) {
	federated := func(report string) Finding {
		obj := maker(t, "v1", "ConfigMap")(``)
		obj.SetFinalizers([]string{v1alpha1.FederationFinalizer})
		obj.SetAnnotations(map[string]string{kinds.MembersAnnotation: report, placement.RecordAnnotation: `{"members": {"a": {}, "b": {}}}`})
		return Federated(obj, nil, Event{})
	}
	check(t, []row{
		{"in place", federated("a: in place; b: in place"), "healthy: is in place, in a, b @federation-propagation-controller"},
		{"data that stays is at rest", federated("a: in place, stays since it holds data; b: in place"), "healthy: is in place, in a, b @federation-propagation-controller"},
		{"unreachable before its probes fail", federated("a: in place; b: unreachable"), "waiting: is in place, in a, b (member b waiting: unreachable >Cluster/b → see that its API server is up…"},
		{"a refusal keeps its semicolon", federated("a: denied: too big; try less; b: in place"), "waiting: is in place, in a, b (member a waiting: denied: too big; try less >ConfigMap/x → change the object…"},
		{"left as it is", federated("not enabled; run `mend`"), "waiting: is in place, in a, b (placement waiting: not enabled; run `mend`) @federation-propagation-controller"},
		{"taken", federated("a: has an object of its own by this name; b: in place"), "waiting: is in place, in a, b (member a waiting: has an object of its own by this name >ConfigMap/x → delete the member's object…"},
	})
}

func TestGeneric(t *testing.T) {
	widget := func(fields string) Finding { return Generic(maker(t, "example.com/v1", "Widget")(fields), true) }
	check(t, []row{
		{"silent", widget(``), "unknown: no controller has reported on it: its status is empty → see that the controller of Widget.example.com runs, and read its log"},
		{"stale", widget(`metadata: {generation: 2}, status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`), "waiting: no controller has acted on generation 2…"},
		{"Ready sums up", widget(`status: {conditions: [{type: Synced, status: "False"}, {type: Ready, status: "True"}]}`), "healthy: is Ready"},
		{"not ready", widget(`status: {conditions: [{type: Ready, status: "False", reason: Slow, message: soon}]}`), "waiting: Ready is False: Slow: soon…"},
		{"stalled", widget(`status: {conditions: [{type: Stalled, status: "True"}]}`), "failed: Stalled is True…"},
		{"phase", widget(`status: {phase: Failed, message: broke}`), "failed: its phase is Failed: broke…"},
		{"a status of another shape", widget(`status: {conditions: [1, {type: 2}], phase: [], observedGeneration: soon}`), "healthy: reports nothing that it waits for"},
	})
}

func TestBlame(t *testing.T) {
	checkController := func(c status.Controller, lease status.State) Finding {
		c.Name = "c"
		report := status.Report{Controllers: []status.Controller{c}, Incumbents: []status.Incumbent{{Lease: "ns/lease", State: lease, Holder: "other"}}}
		return CheckController(found(Waiting, "slow").withController("c"), report, "ns/lease")
	}
	check(t, []row{
		{"active", checkController(status.Controller{State: status.Active, Holders: []string{"p"}}, status.Ours), "waiting: slow @c → give c a moment, then read the log of the process p"},
		{"sharded", checkController(status.Controller{State: status.Active, Holders: []string{"p", "q"}}, status.Ours), "waiting: slow @c → give c a moment, then read the log of the process that `flyball status…"},
		{"some ranges may not be its own", checkController(status.Controller{State: status.Partial}, status.Ours), "waiting: slow (c unknown: has no holder for some namespaces…"},
		{"the incumbent's", checkController(status.Controller{State: status.NotRun, Incumbent: "ns/lease"}, status.Foreign), "waiting: slow @c → other holds the Lease ns/lease…"},
		{"in no slice", checkController(status.Controller{State: status.NotRun}, status.Ours), "waiting: slow (c waiting: nobody runs it → start it with `flyball run --controllers=c`, or add it to a slice) @c"},
		{"the incumbent has died", checkController(status.Controller{State: status.NotRun}, status.Expired), "waiting: slow (c waiting: nobody runs it: no flyball process has it, and the Lease ns/lease is expired…"},
		{"unread is not absent", checkController(status.Controller{State: status.NotRun}, status.Unreadable), "waiting: slow (c unknown: no flyball process runs it…"},
	})
}

func TestPresentValues(t *testing.T) {
	thing := maker(t, "v1", "Thing")
	node := func(n graph.Node, objects ...Object) Node {
		return Node{Outcome: graph.Outcome{Node: &n}, Live: objects}
	}
	workers := node(graph.Node{ID: "workers", Collection: true}, thing(`phase: up`), thing(`phase: up`), thing(``))
	all := []Node{
		node(graph.Node{ID: "db"}, thing(`size: 3, data: {"a.b": text}, conditions: [{type: Ready, status: "False"}]`)),
		node(graph.Node{ID: "key", Secret: true}, thing(`data: {value: private}`)),
		workers,
	}
	for source, want := range map[string]string{
		`${db.size > 3 && db.size < 9}`:                  `[db.size is 3]`,
		`${db.data["a.b"] == db.?other.orValue("")}`:     `[db.data["a.b"] is "text" db.?other is not set]`,
		`${db.conditions.exists(c, c.status == "True")}`: `[db.conditions is [Ready=False]]`,
		`${each.phase == "up"}`:                          `[each.phase is "up" in 2, is not set in 1]`,
		`${workers[1].phase + workers[7].phase}`:         `[workers[1].phase is "up" workers[7].phase is not set]`,
		`${key.data.value == "db.size"}`:                 `[key.data.value is set, and is not shown because it could hold what a Secret does]`,
	} {
		if values, _ := presentValues(source, workers, all); fmt.Sprint(values) != want {
			t.Errorf("%s:\n got %v\nwant %s", source, values, want)
		}
	}
}

func TestAdviceQuotesNames(t *testing.T) {
	got := Ref{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "a b';c"}.kubectl("edit")
	if want := "`kubectl edit 'clusterrole.rbac.authorization.k8s.io/a b'\\'';c'`"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTroubleBehindAGoodStatus(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	pod, job, slice := maker(t, "v1", "Pod"), maker(t, "batch/v1", "Job"), maker(t, "discovery.k8s.io/v1", "EndpointSlice")
	named := maker(t, "v1", "Service")(`spec: {selector: {app: web}, ports: [{name: http, port: 80, protocol: TCP, targetPort: web}]}`)
	nightly := func(status string) Object {
		return maker(t, "batch/v1", "CronJob")(`spec: {schedule: "0 0 * * *", timeZone: UTC}, status: {lastScheduleTime: "2030-01-01T00:00:00Z", ` + status + `}`)
	}
	run := func(day, end string) Object {
		return job(`metadata: {creationTimestamp: "2029-12-` + day + `T00:00:00Z"}, status: {conditions: [{type: ` + end + `, status: "True"}]}`)
	}
	evicted := func(created, ended string) Object {
		return pod(`metadata: {creationTimestamp: "2030-01-01T` + created + `:00Z"},
			status: {phase: Failed, reason: Evicted, conditions: [{type: Ready, status: "False", lastTransitionTime: "2030-01-01T` + ended + `:00Z"}]}`)
	}
	set := func(dead ...Object) Finding {
		full := maker(t, "apps/v1", "ReplicaSet")(`spec: {replicas: 1}, status: {replicas: 1, readyReplicas: 1, availableReplicas: 1}`)
		return Replicated(full, Pods{Items: append(dead, pod(readyPod)), All: true}, Event{}, now)
	}
	budget := maker(t, "policy/v1", "PodDisruptionBudget")(`status: {conditions: [{type: DisruptionAllowed, status: "False", reason: InsufficientPods}]}`)
	check(t, []row{
		{"a target port that no pod has", Service(named, []Object{slice(`endpoints: [{}]`)}, nil, Event{}), `waiting: port 80 has no endpoint: no ready pod has a TCP port named "web"…`},
		{"one that a pod has", Service(named, []Object{slice(`endpoints: [{}], ports: [{name: http}]`)}, nil, Event{}), "healthy: has a ready endpoint"},
		{"the last run failed", CronJob(nightly(""), []Object{run("31", "Failed"), run("30", "Complete")}, now, Event{}), "failed: its last run failed >Job/x"},
		{"an earlier run failed", CronJob(nightly(""), []Object{run("30", "Failed"), run("31", "Complete")}, now, Event{}), "healthy: no run is overdue"},
		{"a later run has been cleared away", CronJob(nightly(`lastSuccessfulTime: "2030-01-01T00:01:00Z"`), []Object{run("30", "Failed")}, now, Event{}), "healthy: no run is overdue"},
		{"successors are evicted too", set(evicted("11:50", "11:52"), evicted("11:52", "11:54")), "healthy: …; nodes have lately evicted 2 of its pods >Pod/x"},
		{"two were evicted together", set(evicted("09:00", "11:52"), evicted("09:00", "11:53")), "healthy: 1 of 1 available"},
		{"evictions of long ago", set(evicted("10:50", "10:52"), evicted("10:52", "10:54")), "healthy: 1 of 1 available"},
		{"a budget that allows nothing", Generic(budget, true), "waiting: …InsufficientPods → it blocks drains…"},
	})
}
