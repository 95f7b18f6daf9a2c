package network

import (
	"net/http"
	"strings"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// Writes that take 150 ms are followed by a pause of 3 s, which a withdrawal must not wait for.
func TestWithdrawalsDoNotWaitForThePause(t *testing.T) {
	bed := testbed.Shared(t)
	flyball := bed.Run(t, controllers()[:3]...)
	flyball.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.IsWrite() && strings.HasPrefix(r.Resource, "endpoint") {
			time.Sleep(150 * time.Millisecond)
		}
		return send()
	})
	promptly := func(t *testing.T, await func()) {
		t.Helper()
		began := time.Now()
		await()
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("the endpoint stayed ready for %v", took)
		}
	}
	readiness := func(_ discoveryv1.EndpointSlice, e discoveryv1.Endpoint) string {
		if *e.Conditions.Ready {
			return "ready"
		}
		return "unready"
	}

	t.Run("a pod is told to stop", func(t *testing.T) {
		s := space{t, bed, flyball, bed.Namespace(t)}
		s.apply("v1", "Service", "metadata: {name: web}, spec: {%s}", selectsWeb)
		s.pod("a", "node-1", "annotations: {sandbox.flyball.io/linger: 1h}", "terminationGracePeriodSeconds: 3600")
		s.awaitSlices(readiness, "ready")
		s.awaitEndpoints("web", "a:8080:true")
		s.deletePod("a")
		promptly(t, func() {
			s.awaitSlices(readiness, "unready")
			s.awaitEndpoints("web", "")
		})
	})

	t.Run("a mirrored address becomes unready", func(t *testing.T) {
		s := space{t, bed, flyball, bed.Namespace(t)}
		const source = "metadata: {name: db}, subsets: [{ports: [{port: 80}], %s: [{ip: 10.9.0.1}]}]"
		s.apply("v1", "Endpoints", source, "addresses")
		s.apply("v1", "Service", "metadata: {name: db}, spec: {ports: [{port: 80}]}")
		s.awaitSlices(readiness, "ready")
		s.apply("v1", "Endpoints", source, "notReadyAddresses")
		promptly(t, func() { s.awaitSlices(readiness, "unready") })
	})
}
