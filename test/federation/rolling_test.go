package federation

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// rollout is a Deployment "web" whose members run the Deployment controller. The test stands in for their
// ReplicaSets' pods, and so knows at every moment how many there are.
type rollout struct {
	*federation
	ns        string
	hub, a, b object
	// least is the fewest available pods that are allowed, and most the most pods.
	least, most int32
	// images counts the available pods.
	images map[string]int32
}

const (
	firstImage = "example.com/app:1"
	goodImage  = "example.com/app:2"
	badImage   = "example.com/app:404"
	paused     = "{.spec.paused}"
)

// newRollout returns once the Deployment is available. spec has further fields of its spec.
func newRollout(t *testing.T, f *federation, replicas int32, spec, policy string) *rollout {
	t.Helper()
	r := &rollout{federation: f, ns: f.namespace(t), most: replicas}
	r.hub, r.a, r.b = f.everywhere(kind.Deployment, r.ns, "web")
	f.setPolicy(t, r.ns, policy)
	f.hub.Apply(t, r.ns, deployment("web", int(replicas), underP)+"  "+spec)
	r.complete(t, firstImage, replicas)
	return r
}

func limits(surge, unavailable string) string {
	return fmt.Sprintf("strategy: {rollingUpdate: {maxSurge: %s, maxUnavailable: %s}}\n", surge, unavailable)
}

// step makes and deletes the pods that the sets ask for, lets those start that were made before, and checks the bounds.
func (r *rollout) step(t *testing.T) {
	t.Helper()
	var pods, available int32
	r.images = map[string]int32{}
	for _, m := range []*memberBed{r.federation.a, r.federation.b} {
		api := m.Client.AppsV1().ReplicaSets(r.ns)
		sets, err := api.List(t.Context(), metav1.ListOptions{})
		testbed.Must(t, err)
		for _, rs := range sets.Items {
			image := rs.Spec.Template.Spec.Containers[0].Image
			status := appsv1.ReplicaSetStatus{ObservedGeneration: rs.Generation, Replicas: *rs.Spec.Replicas}
			if image != badImage {
				status.AvailableReplicas = min(status.Replicas, rs.Status.Replicas)
				status.ReadyReplicas = status.AvailableReplicas
			}
			pods += status.Replicas
			available += status.AvailableReplicas
			r.images[image] += status.AvailableReplicas
			if status.String() == rs.Status.String() {
				continue
			}
			rs.Status = status
			if _, err := api.UpdateStatus(t.Context(), &rs, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
				testbed.Must(t, err)
			}
		}
	}
	if available < r.least || pods > r.most {
		t.Fatalf("%d pods with %d available, want at most %d with at least %d: %s", pods, available, r.most, r.least, r.hub.read(t, report))
	}
}

func (r *rollout) until(t *testing.T, check func() error) {
	t.Helper()
	testbed.Eventually(t, func() error {
		r.step(t)
		return check()
	})
}

func (r *rollout) await(t *testing.T, template, want string) {
	t.Helper()
	r.until(t, func() error { return r.hub.is(t, template, want) })
}

// awaitObserved is await for a status that is of the hub's present generation, which each change of the record raises.
func (r *rollout) awaitObserved(t *testing.T, template, want string) {
	t.Helper()
	r.until(t, func() error {
		return r.hub.is(t, generation+" {.status.observedGeneration} "+template, fmt.Sprintf("%s %[1]s %s", r.hub.read(t, generation), want))
	})
}

func (r *rollout) settle(t *testing.T) {
	t.Helper()
	r.until(t, testbed.NoMore(func() []testbed.Request { return r.written(r.ns) }))
}

// complete waits until `kubectl rollout status` would succeed, and checks that it would be right.
func (r *rollout) complete(t *testing.T, image string, replicas int32) {
	t.Helper()
	r.awaitObserved(t, "{.status['replicas','updatedReplicas','availableReplicas']}", fmt.Sprint(replicas, replicas, replicas))
	testbed.Must(t, testbed.Equal("available pods of "+image, r.images[image], replicas))
}

func (r *rollout) setImage(t *testing.T, image string) {
	t.Helper()
	r.hub.patch(t, fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":%q}]}}}}`, image))
}

func TestRollingUpdates(t *testing.T) {
	f := federate(t, config.FederationSettings{ProbePeriod: seconds(0.2), ProbeFailures: 2, FailoverAfter: seconds(3600)})
	for _, m := range []*memberBed{f.a, f.b} {
		m.Run(t, f.controllers(t, "deployment-controller")...)
	}
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *federation){
			"members take turns, at the cost of few writes":             testTurns,
			"a bad image stalls, and a good one follows":                testBadThenGood,
			"a bad image in members of one replica is undone":           testUndoSingles,
			"a paused Deployment rolls out when it is resumed":          testResumed,
			"a scale-down in a stalled rollout keeps what is available": testScaledDownMidway,
			"an override cannot widen the budget":                       testOverriddenStrategy,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, f)
			})
		}
	})
	t.Run("an unreachable member keeps its turn across a restart", func(t *testing.T) { testTurnOfUnreachable(t, f) })
}

func testTurns(t *testing.T, f *federation) {
	r := newRollout(t, f, 4, limits("0", `"25%"`), "")
	r.least, r.most = 3, 4
	r.hub.annotate(t, "note", "not a rollout")
	r.b.await(t, "{.metadata.annotations.note}|"+paused, "not a rollout|")
	r.setImage(t, goodImage)
	r.complete(t, goodImage, 4)
	r.settle(t)
	// Each copy was made, annotated and given the image. The one that waited was resumed.
	toCopy := func(q testbed.Request) bool { return q.IsWrite() && q.Namespace == r.ns && q.Resource == "deployments" }
	writes := len(f.a.traffic.Requests(toCopy)) + len(f.b.traffic.Requests(toCopy))
	if least := 2*3 + 1; writes < least || writes > least+2 {
		t.Errorf("%d writes to copies, want %d, and at most one more for each while its watch lags", writes, least)
	}
	testbed.Must(t, cmp.Or(r.a.is(t, paused, ""), r.b.is(t, paused, "")))
}

func testBadThenGood(t *testing.T, f *federation) {
	r := newRollout(t, f, 4, limits("1", "0"), "")
	r.least, r.most = 4, 5
	r.hub.patch(t, `{"spec":{"progressDeadlineSeconds":1,"template":{"spec":{"containers":[{"name":"main","image":"`+badImage+`"}]}}}}`)
	r.awaitObserved(t, `{.status.conditions[?(@.type=="Progressing")].reason}|`+report,
		"ProgressDeadlineExceeded|a: 2 of 2 available; b: 2 of 2 available, waits for its turn to roll out")
	r.setImage(t, goodImage)
	r.complete(t, goodImage, 4)
}

func testUndoSingles(t *testing.T, f *federation) {
	r := newRollout(t, f, 2, limits("0", "1"), "")
	r.least, r.most = 1, 2
	r.setImage(t, badImage)
	r.await(t, report, "a: 0 of 1 available; b: 1 of 1 available, waits for its turn to roll out")
	r.settle(t)
	r.setImage(t, firstImage)
	r.complete(t, firstImage, 2)
	r.await(t, report, "a: 1 of 1 available; b: 1 of 1 available")
	r.b.await(t, paused, "")
}

func testScaledDownMidway(t *testing.T, f *federation) {
	r := newRollout(t, f, 8, limits(`"50%"`, `"25%"`), "")
	r.least, r.most = 6, 12
	r.setImage(t, badImage)
	r.awaitObserved(t, "{.status.replicas} {.status.availableReplicas}", "12 6")
	r.least = 2
	r.hub.patch(t, `{"spec":{"replicas":2}}`)
	r.awaitObserved(t, report, "a: 1 of 1 available; b: 1 of 1 available")
	r.most = 4
	r.setImage(t, goodImage)
	r.complete(t, goodImage, 2)
}

func testResumed(t *testing.T, f *federation) {
	r := newRollout(t, f, 4, limits("1", "0"), "")
	r.least = 4
	r.hub.patch(t, `{"spec":{"paused":true}}`)
	r.setImage(t, goodImage)
	r.awaitObserved(t, `{.status.conditions[?(@.type=="Progressing")].reason}`, "DeploymentPaused")
	r.most = 5
	r.hub.patch(t, `{"spec":{"paused":false}}`)
	r.complete(t, goodImage, 4)
}

func testOverriddenStrategy(t *testing.T, f *federation) {
	const policy = `overrides: [{clusters: [b], patch: [{op: replace, path: /spec/strategy/rollingUpdate, value: {maxSurge: 0, maxUnavailable: 3}}]}]`
	r := newRollout(t, f, 6, limits("2", "1"), policy)
	r.least, r.most = 5, 8
	r.setImage(t, goodImage)
	r.complete(t, goodImage, 6)
	testbed.Must(t, r.b.is(t, "{.spec.strategy.rollingUpdate}", `{"maxSurge":0,"maxUnavailable":1}`))
}

func testTurnOfUnreachable(t *testing.T, f *federation) {
	r := newRollout(t, f, 4, limits("1", "0"), "")
	r.least, r.most = 4, 5
	r.setImage(t, badImage)
	r.awaitObserved(t, "{.status.replicas}", "5")
	waiting := untouched(t, r.b)
	f.flyball.Stop()
	f.a.cut()
	f.start(t)
	r.await(t, report, "a: unreachable; b: 2 of 2 available, waits for its turn to roll out")
	testbed.Consistently(t, 500*time.Millisecond, waiting)
	r.setImage(t, goodImage)
	f.a.mend()
	r.complete(t, goodImage, 4)
	if out := f.hub.Kubectl(t, "rollout", "status", "-n", r.ns, "deployment/web", "--timeout=30s"); !strings.Contains(out, "successfully rolled out") {
		t.Errorf("rollout status: %s", out)
	}
}
