//go:build extended

package faults

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// webhook is an admission webhook on all of flyball's writes to the hub. It allows each, after a delay.
type webhook struct {
	round  *round
	called atomic.Bool
	// delay, if set, gives the delay of a write. Its run is nil if it concerns none.
	delay atomic.Pointer[func(*run) time.Duration]
}

func (w *webhook) ServeHTTP(out http.ResponseWriter, req *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	w.called.Store(true)
	write := review.Request
	if delayOf := w.delay.Load(); delayOf != nil {
		r := w.round.runOf(write.Namespace+"/"+write.Name, nil)
		delay := (*delayOf)(r)
		if delay > 0 && r != nil && write.Resource.Resource != "events" {
			r.disturb()
		}
		sleep(req.Context(), delay)
	}
	answer := admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &admissionv1.AdmissionResponse{UID: write.UID, Allowed: true}}
	_ = json.NewEncoder(out).Encode(answer) // It fails only if the API server has given up.
}

func (w *webhook) setDelay(delay func(*run) time.Duration) { w.delay.Store(&delay) }

func (w *webhook) endDelay() { w.delay.Store(nil) }

// addWebhook puts a webhook, which delays nothing yet, before flyball's writes. The users and nodes do not pass it.
func addWebhook(rd *round) {
	rd.webhook = &webhook{round: rd}
	server := httptest.NewUnstartedServer(rd.webhook)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quietLog
	server.StartTLS()
	rd.t.Cleanup(server.Close)
	rd.hub.Apply(rd.t, "", fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: slow}
webhooks:
  - name: slow.example.com
    clientConfig: {url: %q, caBundle: %s}
    rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]
    matchConditions: [{name: flyball, expression: "request.userInfo.username.startsWith('system:serviceaccount:')"}]
    failurePolicy: Ignore
    timeoutSeconds: 30
    sideEffects: None
    admissionReviewVersions: [v1]`, server.URL, base64.StdEncoding.EncodeToString(certificateOf(server))))
	rd.t.Cleanup(func() { rd.hub.Kubectl(rd.t, "delete", "validatingwebhookconfiguration", "slow") })
	// A renewal shows that the webhook is in force.
	testbed.Eventually(rd.t, func() error { return testbed.Equal("the webhook is called", rd.webhook.called.Load(), true) })
}

// slowAllWrites delays every write by 3 to 10 s, those to Leases too, until each run has got on regardless.
func slowAllWrites(rd *round) {
	const shortest, longest, patience = 3 * time.Second, 10 * time.Second, 2 * time.Minute
	rd.webhook.setDelay(func(*run) time.Duration { return shortest + rand.N(longest-shortest) })
	defer rd.webhook.endDelay()
	began := time.Now()
	// The writes that got in before the delay land meanwhile, and the lease would run out.
	time.Sleep(rd.writeDeadline())
	before := map[*run]int{}
	for _, r := range rd.listed {
		before[r] = r.now().writes
	}
	stalled := func() []*run {
		return rd.runsWhere(func(r *run) bool { return !r.now().finished && r.now().writes == before[r] })
	}
	rd.until(func() bool { return len(stalled()) == 0 || time.Since(began) > patience })
	if left := stalled(); len(left) > 0 {
		rd.t.Errorf("%d runs got no write in %v of slow writes, such as %s", len(left), patience, left[0])
		return
	}
	rd.t.Logf("every run got a slow write within %v", since(began))
}

// slowAdmission is the delay of each write in a slow namespace.
const slowAdmission = 10 * time.Second

// inSlowNamespace picks three runs in four. The number of scenarios is odd, so each has runs of both sorts.
func (rd *round) inSlowNamespace(r *run) bool { return r != nil && slices.Index(rd.listed, r)%4 != 0 }

// slowSomeNamespaces delays the writes of most runs, and starts the other runs only when those writes are waiting.
func slowSomeNamespaces(rd *round) {
	addWebhook(rd)
	rd.webhook.setDelay(func(r *run) time.Duration {
		if rd.inSlowNamespace(r) {
			return slowAdmission
		}
		return 0
	})
	for _, r := range rd.listed {
		if !rd.inSlowNamespace(r) {
			r.startsAfter = slowAdmission / 2
		}
	}
}

// awaitOtherNamespaces demands that the runs outside the slow namespaces finish while the delay lasts. A run that
// queued behind the slow writes would wait for about slowAdmission before each of its own.
func awaitOtherNamespaces(rd *round) {
	const patience = 3 * slowAdmission
	defer rd.webhook.endDelay()
	time.Sleep(slowAdmission / 2)
	began := time.Now()
	waiting := func() []*run {
		return rd.runsWhere(func(r *run) bool { return !rd.inSlowNamespace(r) && !r.now().finished })
	}
	rd.until(func() bool { return len(waiting()) == 0 || time.Since(began) > patience })
	if left := waiting(); len(left) > 0 {
		rd.t.Errorf("%d runs outside the slow namespaces did not finish in %v: %v", len(left), patience, left)
		return
	}
	rd.t.Logf("the runs outside the slow namespaces finished within %v", since(began))
}
