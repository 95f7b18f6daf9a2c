package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// reply is how the transport answers one request.
type reply struct {
	code  int
	after time.Duration
}

// transport gives scripted statuses, which a real API server cannot be made to. test/engine covers what is stored.
type transport struct {
	script []reply
	// timeouts and bodies are those of the requests so far.
	timeouts []time.Duration
	bodies   []string
}

func (tr *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	next := tr.script[min(len(tr.bodies), len(tr.script)-1)]
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	timeout, _ := time.ParseDuration(r.URL.Query().Get("timeout"))
	tr.bodies = append(tr.bodies, string(body))
	tr.timeouts = append(tr.timeouts, timeout)
	select {
	case <-time.After(next.after):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	answer := `{"apiVersion":"v1","kind":"ConfigMap"}`
	if next.code >= http.StatusBadRequest {
		status, _ := json.Marshal(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(next.code),
			Reason: map[int]metav1.StatusReason{http.StatusConflict: metav1.StatusReasonAlreadyExists}[next.code], Details: &metav1.StatusDetails{RetryAfterSeconds: 2},
		})
		answer = string(status)
	}
	return &http.Response{StatusCode: next.code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

// scripted returns a client whose claim always has 4 s left.
func scripted(t *testing.T, script ...reply) (*Client, *transport) {
	t.Helper()
	tr := &transport{script: script}
	conn, err := wire.Dial(&rest.Config{Host: "http://127.0.0.1:1", Transport: tr})
	if err != nil {
		t.Fatal(err)
	}
	return New(Options{Conn: conn, Deadline: func() time.Time { return time.Now().Add(4 * time.Second) }}), tr
}

func configMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", UID: "uid", ResourceVersion: "7"}}
}

func patch(ctx context.Context, c *Client) error {
	_, err := For(c, kind.ConfigMap).Patch(ctx, configMap(), types.MergePatchType, []byte("{}"))
	return err
}

func TestAttemptsOfAWrite(t *testing.T) {
	const short, long = 4 * time.Second, time.Minute
	type durations = []time.Duration
	ok, slow := reply{code: 200}, reply{200, 6 * time.Second}
	tests := []struct {
		name     string
		script   []reply
		writes   int
		timeouts durations
		took     time.Duration
		fails    bool
	}{
		{"it carries the claim's deadline", []reply{ok}, 1, durations{short}, 0, false},
		{"a refusal is not repeated", []reply{{code: 403}}, 1, durations{short}, 0, true},
		{"a server's error is left to the next sync", []reply{{code: 500}}, 1, durations{short}, 0, true},
		{"a wish to come back later is obeyed", []reply{{code: 429}, ok}, 1, durations{short, short}, 2 * time.Second, false},
		{"but not for ever", []reply{{code: 429}}, 1, slices.Repeat(durations{short}, throttledTries), 18 * time.Second, true},
		{"only the first slow write of a flow times out", []reply{slow}, 3, durations{short, long, long, long}, 22 * time.Second, false},
		{"a quick answer brings the deadline back", []reply{slow, slow, ok}, 3, durations{short, long, long, short}, 10 * time.Second, false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, tr := scripted(t, tt.script...)
				began := time.Now()
				var err error
				for range tt.writes {
					err = cmp.Or(err, patch(t.Context(), c))
				}
				if took := time.Since(began); (err != nil) != tt.fails || took != tt.took || !slices.Equal(tr.timeouts, tt.timeouts) {
					t.Errorf("after %v: %v, with time-outs %v", took, err, tr.timeouts)
				}
			})
		})
	}
}

func TestNothingIsSentOrDoneWithoutTheClaim(t *testing.T) {
	c, tr := scripted(t, reply{code: 200})
	c.Deadline = time.Now
	effect := c.Effect(t.Context(), "create", "record", func(context.Context) error { return errors.New("it ran") })
	for _, err := range []error{patch(t.Context(), c), effect} {
		if !errors.Is(err, ErrFenced) || len(tr.bodies) > 0 {
			t.Errorf("got %v after %d requests", err, len(tr.bodies))
		}
	}
}

func TestAWriteInFlightOutlivesACleanStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, reply{200, 500 * time.Millisecond})
		ctx, stop := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, stop)
		if err := patch(ctx, c); err != nil {
			t.Errorf("the write in flight: %v", err)
		}
		if err := patch(ctx, c); !errors.Is(err, context.Canceled) {
			t.Errorf("a write after the stop: %v", err)
		}
	})
}

func TestAGeneratedNameChangesOnlyAfterADefiniteAnswer(t *testing.T) {
	for name, tt := range map[string]struct {
		script          []reply
		syncs           int
		requests, names int
	}{
		"taken by another object":      {[]reply{{code: 409}, {code: 201}}, 1, 2, 2},
		"taken by an unanswered try":   {[]reply{{code: 500}, {code: 409}}, 1, 2, 1},
		"unanswered until a next sync": {[]reply{{code: 500}, {code: 500}, {code: 500}, {code: 201}}, 2, 4, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, tr := scripted(t, tt.script...)
				var ledger Ledger
				var err error
				for range tt.syncs {
					_, err = For(c, kind.ConfigMap).Create(ledger.Open(t.Context()), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", GenerateName: "a-"}})
				}
				names := len(slices.Compact(slices.Clone(tr.bodies)))
				if err != nil || len(tr.bodies) != tt.requests || names != tt.names || !ledger.Settled() {
					t.Errorf("%v after %d requests with %d names; settled: %v", err, len(tr.bodies), names, ledger.Settled())
				}
			})
		})
	}
}

func TestWhatAPatchDemands(t *testing.T) {
	for name, tt := range map[string]struct {
		merge  bool
		change func(*corev1.ConfigMap)
		want   string
	}{
		"an edit demands the version": {false, func(m *corev1.ConfigMap) { m.Labels["b"] = "2" }, `{"metadata":{"labels":{"b":"2"},"resourceVersion":"7"}}`},
		"a merge demands the UID":     {true, func(m *corev1.ConfigMap) { m.Labels["b"] = "2" }, `{"metadata":{"labels":{"b":"2"},"uid":"uid"}}`},
		"a last label is named":       {true, func(m *corev1.ConfigMap) { m.Labels = nil }, `{"metadata":{"labels":{"a":null},"uid":"uid"}}`},
		"a last finalizer is named":   {true, func(m *corev1.ConfigMap) { m.Finalizers = nil }, `{"metadata":{"$deleteFromPrimitiveList/finalizers":["f"],"uid":"uid"}}`},
		"a whole map needs a version": {true, func(m *corev1.ConfigMap) { m.Data = nil }, `{"data":null,"metadata":{"resourceVersion":"7"}}`},
		"no change, no request":       {true, func(*corev1.ConfigMap) {}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c, tr := scripted(t, reply{code: 200})
			old := configMap()
			old.Labels, old.Finalizers, old.Data = map[string]string{"a": "1"}, []string{"f"}, map[string]string{"k": "v"}
			send := For(c, kind.ConfigMap).Edit
			if tt.merge {
				send = For(c, kind.ConfigMap).Merge
			}
			_, err := send(t.Context(), old, tt.change)
			if got := strings.Join(tr.bodies, "\n"); err != nil || got != tt.want {
				t.Errorf("%v; sent %s, want %s", err, got, tt.want)
			}
		})
	}
}

func TestAnUnsafeWriteIsRefusedUnsent(t *testing.T) {
	c, tr := scripted(t, reply{code: 200})
	api := Updating(c, kind.ConfigMap)
	anonymous := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}}
	_, unversioned := api.Update(t.Context(), anonymous)
	for name, err := range map[string]error{
		"an update without a version":   unversioned,
		"a delete without a UID":        api.Delete(t.Context(), anonymous),
		"a delete of every namespace's": api.DeletePage(t.Context(), 10, ""),
	} {
		if err == nil || len(tr.bodies) > 0 {
			t.Errorf("%s: %v after %d requests", name, err, len(tr.bodies))
		}
	}
}
