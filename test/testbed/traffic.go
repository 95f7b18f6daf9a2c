package testbed

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// Request is one request to the API server.
type Request struct {
	// Verb is as RBAC names it. Resource is empty for discovery.
	Verb, Resource, Subresource string
	Namespace, Name             string
	// Code is 0 until it is answered, and if it never is.
	Code int
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.HasSuffix(r.Resource, "reviews")
}

// IsUpkeep reports whether a settled process makes such requests too: watches, discovery and its own Leases.
func (r Request) IsUpkeep() bool {
	return r.Verb == "watch" || r.Resource == "" || r.Resource == "leases" && r.Verb == "update"
}

// Fault stands between a process and the API server. It calls send to pass the request on.
type Fault func(r Request, send func() (*http.Response, error)) (*http.Response, error)

// Traffic records, and can disturb, the requests of some processes.
type Traffic struct {
	mu       sync.Mutex
	requests []Request
	refused  []string
	fault    Fault
	watching map[string]int
	// slowest is the longest that a write of a paced kind has taken.
	slowest time.Duration
}

// Disturb sends later requests through the fault; nil ends that.
func (tr *Traffic) Disturb(fault Fault) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.fault = fault
}

// Requests returns the requests so far that match.
func (tr *Traffic) Requests(match func(Request) bool) []Request {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(tr.requests), func(r Request) bool { return !match(r) })
}

// Count returns how many requests with the verb were made for the resource in the namespace.
func (tr *Traffic) Count(verb, resource, namespace string) int {
	return len(tr.Requests(func(r Request) bool { return r.Verb == verb && r.Resource == resource && r.Namespace == namespace }))
}

// OpenWatches returns how many watches of the resource are open now.
func (tr *Traffic) OpenWatches(resource string) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.watching[resource]
}

func (tr *Traffic) countWatch(resource string, change int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.watching == nil {
		tr.watching = map[string]int{}
	}
	tr.watching[resource] += change
}

// Wrap records the requests that go through the transport. It suits rest.Config.Wrap.
func (tr *Traffic) Wrap(next http.RoundTripper) http.RoundTripper { return tap{tr, next} }

type tap struct {
	*Traffic
	next http.RoundTripper
}

var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func (tp tap) RoundTrip(req *http.Request) (*http.Response, error) {
	info, err := paths.NewRequestInfo(req)
	if err != nil {
		return nil, err
	}
	r := Request{Verb: info.Verb, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name}
	tp.mu.Lock()
	i, fault := len(tp.requests), tp.fault
	tp.requests = append(tp.requests, r)
	tp.mu.Unlock()
	send := func() (*http.Response, error) {
		sent := time.Now()
		response, err := tp.next.RoundTrip(req)
		if err == nil {
			tp.answered(i, response, time.Since(sent))
		}
		if err == nil && r.Verb == "watch" {
			tp.countWatch(r.Resource, 1)
			context.AfterFunc(req.Context(), func() { tp.countWatch(r.Resource, -1) })
		}
		return response, err
	}
	if fault != nil {
		return fault(r, send)
	}
	return send()
}

func (tp tap) answered(i int, response *http.Response, took time.Duration) {
	var refusal []byte
	if response.StatusCode == http.StatusForbidden {
		refusal, _ = io.ReadAll(response.Body)
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(refusal))
	}
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.requests[i].Code = response.StatusCode
	if r := tp.requests[i]; r.IsWrite() && (r.Subresource == "status" || strings.HasPrefix(r.Resource, "endpoint")) {
		tp.slowest = max(tp.slowest, took)
	}
	// Quotas and policies refuse with the same code; only the text tells that a role fell short.
	if bytes.Contains(refusal, []byte("is forbidden: User ")) || bytes.Contains(refusal, []byte("cannot set ")) {
		tp.refused = append(tp.refused, fmt.Sprintf("%+v", tp.requests[i]))
	}
}

// Answer makes the response of an API server that fails with the status code, for a Fault.
func Answer(code int, retryAfter int) *http.Response {
	response := &http.Response{StatusCode: code, Header: http.Header{}, Body: http.NoBody}
	if retryAfter > 0 {
		response.Header.Set("Retry-After", fmt.Sprint(retryAfter))
	}
	return response
}

// Lag holds back the events of the watches that it wraps, while it is on. The zero value is off.
type Lag struct{ gate sync.RWMutex }

// Hold stops the events until release is called.
func (l *Lag) Hold() (release func()) {
	l.gate.Lock()
	return sync.OnceFunc(l.gate.Unlock)
}

// On returns a Fault that puts the watches of the resource behind the lag. Set it before they start.
func (l *Lag) On(resource string) Fault {
	return func(r Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err == nil && r.Verb == "watch" && r.Resource == resource {
			response.Body = laggingBody{response.Body, l}
		}
		return response, err
	}
}

type laggingBody struct {
	io.ReadCloser
	lag *Lag
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.lag.gate.RLock()
	defer b.lag.gate.RUnlock()
	return n, err
}
