package batch

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/core/workload/job"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// lastWrite lets one write through in each namespace, loses its answer and drops all that follow. To the Job
// in that namespace, the process was killed right after the write.
type lastWrite struct {
	mu sync.Mutex
	// spent holds the namespaces whose write has been made.
	spent map[string]bool
}

var errKilled = errors.New("killed")

func (l *lastWrite) fault(r testbed.Request, send func() (*http.Response, error)) (*http.Response, error) {
	if !r.IsWrite() || r.Resource != "pods" && r.Resource != "jobs" {
		return send()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.spent[r.Namespace] {
		if response, err := send(); err == nil {
			l.spent[r.Namespace] = response.StatusCode < http.StatusBadRequest
			_ = response.Body.Close()
		}
	}
	return nil, errKilled
}

func (l *lastWrite) made(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spent[namespace]
}

// TestJobKilledAfterEveryWrite runs Jobs under a succession of processes that each live for one write.
func TestJobKilledAfterEveryWrite(t *testing.T) {
	bed := testbed.Shared(t)
	indexed := new(batchv1.IndexedCompletion)
	runs := []*struct {
		space
		spec batchv1.JobSpec
		// exits are the exit codes of the pods whose names have the prefix, in turn. Other pods keep running.
		exits map[string][]int
		want  string
	}{
		{spec: batchv1.JobSpec{Completions: n(2), Parallelism: n(2)}, exits: map[string][]int{"work-": {1, 0, 0}},
			want: "succeeded=2 failed=1 Complete/CompletionsReached"},
		{spec: batchv1.JobSpec{CompletionMode: indexed, Completions: n(2), Parallelism: n(2), BackoffLimitPerIndex: n(1)},
			exits: map[string][]int{"work-0-": {1, 1}, "work-1-": {0}}, want: "succeeded=1 failed=2 completed=[1] lost=[0] Failed/FailedIndexes"},
		{spec: batchv1.JobSpec{CompletionMode: indexed, Completions: n(2), Parallelism: n(2), PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{onExit("FailJob", 42)}}},
			exits: map[string][]int{"work-1-": {42}}, want: "failed=2 Failed/PodFailurePolicy"},
		{spec: batchv1.JobSpec{CompletionMode: indexed, Completions: n(2), Parallelism: n(2), SuccessPolicy: &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: n(1)}}}},
			exits: map[string][]int{"work-1-": {0}}, want: "succeeded=1 completed=[1] Complete/SuccessPolicy"},
	}
	for _, run := range runs {
		run.space, run.spec.Template = space{t, bed, bed.Namespace(t)}, byHand()
		run.createJob(run.spec)
	}
	opts := loop.Options{Slice: testbed.SliceOf(job.Controller)}
	opts.REST = bed.Grant(t, opts.Needs())
	for kills, unfinished := 0, len(runs); unfinished > 0; kills++ {
		if kills > 40 {
			t.Fatal("the Jobs do not end")
		}
		last, process := &lastWrite{spent: map[string]bool{}}, testbed.NewProcess(t)
		process.Disturb(last.fault)
		bed.Start(t, process, opts)
		process.Await(t, health.Active)
		testbed.Eventually(t, func() error {
			unfinished = 0
			for _, run := range runs {
				status := summary(run.job().Status)
				if strings.Contains(status, "/") {
					continue
				}
				if unfinished++; !last.made(run.ns) {
					// The pods end only once both run, so that what a verdict stops is the same in every test run.
					if len(run.bed.Pods(t, run.ns)) >= 2 {
						run.endNext(run.exits)
					}
					return fmt.Errorf("no write for the Job that should end as %q and is at %q", run.want, status)
				}
			}
			return nil
		})
		process.Stop()
	}
	for _, run := range runs {
		testbed.Must(t, testbed.Equal("status", summary(run.job().Status), run.want))
		testbed.Must(t, testbed.Equal("tracked or live pods", len(run.pods(func(pod corev1.Pod) bool { return tracked(pod) || live(pod) })), 0))
	}
}

// endNext ends each live pod for which an exit code is left.
func (s space) endNext(exits map[string][]int) {
	for _, pod := range s.pods(live) {
		if codes := exits[pod.GenerateName]; len(codes) > 0 {
			s.endPod(pod.Name, codes[0])
			exits[pod.GenerateName] = codes[1:]
		}
	}
}
