package batch

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

// adapter is an aggregated API server for custom and external metrics. It speaks the older version of the custom ones.
type adapter struct {
	// answers holds the items for each path and query, from "namespaces/" on.
	answers sync.Map
}

type item struct {
	DescribedObject struct {
		Name string `json:"name"`
	} `json:"describedObject"`
	Value string `json:"value"`
}

// set gives the answer to a request as name, value, name, value. With none, the request fails.
func (a *adapter) set(namespace, request string, values ...string) {
	items := make([]item, len(values)/2)
	for i := range items {
		items[i].DescribedObject.Name, items[i].Value = values[2*i], values[2*i+1]
	}
	a.answers.Store(namespace+"/"+request, items)
}

func (a *adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, request, namespaced := strings.Cut(r.URL.Path, "/namespaces/")
	if gv, ok := strings.CutPrefix(r.URL.Path, "/apis/"); ok && !namespaced {
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: gv})
		return
	}
	for _, parameter := range []string{"labelSelector", "metricLabelSelector"} {
		if value := r.URL.Query().Get(parameter); value != "" {
			request += " " + parameter + ":" + value
		}
	}
	switch items, ok := a.answers.Load(request); {
	case !ok:
		http.NotFound(w, r)
	case len(items.([]item)) == 0:
		http.Error(w, "the adapter is down", http.StatusInternalServerError)
	default:
		_ = json.NewEncoder(w).Encode(map[string][]item{"items": items.([]item)})
	}
}

func startAdapter(t *testing.T, bed *testbed.Bed) *adapter {
	a, ns := &adapter{}, bed.Namespace(t)
	server := httptest.NewUnstartedServer(a)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	bed.Apply(t, ns, `{apiVersion: v1, kind: Service, metadata: {name: adapter}, spec: {type: ExternalName, externalName: localhost}}`)
	for _, group := range []string{"custom.metrics.k8s.io", "external.metrics.k8s.io"} {
		bed.Apply(t, "", fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.%s}, spec: {group: %[1]s, version: v1beta1,
  groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: %s, name: adapter, port: %d}}}`, group, ns, server.Listener.Addr().(*net.TCPAddr).Port))
	}
	return a
}
