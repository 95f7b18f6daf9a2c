package federation

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

// The slow member takes eight copies at a time, so the last wait for longer than a report does for a silent one.
func TestALongLineCostsNoFurtherWrites(t *testing.T) {
	const objects = 56
	f := federate(t, config.FederationSettings{})
	ns := f.namespace(t)
	f.b.traffic.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.IsWrite() {
			time.Sleep(2 * time.Second)
		}
		return send()
	})
	for i := range objects {
		f.hub.Apply(t, ns, configMap(fmt.Sprint("c-", i), ""))
	}
	for i := range objects {
		at(f.hub, kind.ConfigMap, ns, fmt.Sprint("c-", i)).await(t, members, "a: in place; b: in place")
	}
	testbed.Must(t, testbed.Equal("writes", f.writes(ns), objects*(2+2)))
}

// Copies wait for their namespace, for up to 10 s if nothing tells them that it is there.
func TestANewProcessDoesNotWaitForANamespaceThatIsThere(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	ns := f.namespace(t)
	f.flyball.Stop()
	f.hub.Apply(t, ns, configMap("late", ""))
	// That lets the copy be ordered before the member's namespaces are known.
	f.a.traffic.Disturb(func(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if r.Verb == "list" && r.Resource == "namespaces" {
			time.Sleep(2 * time.Second)
		}
		return send()
	})
	f.start(t)
	at(f.b.Bed, kind.ConfigMap, ns, "late").awaitCopy(t)
	since := time.Now()
	at(f.a.Bed, kind.ConfigMap, ns, "late").awaitCopy(t)
	if took := time.Since(since); took > 8*time.Second {
		t.Errorf("the second member's copy came %v after the first's", took)
	}
}
