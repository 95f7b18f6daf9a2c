// Package health collects what each controller of a process is doing and what is wrong with it.
package health

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

var degraded = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
	Name: "flyball_degraded", Help: "Things that a controller cannot serve at present, such as kinds that cannot be listed.",
}, []string{"controller"})

// State is where a controller stands in one process.
type State string

// The states.
const (
	// Starting is a controller whose caches are filling.
	Starting State = "starting"
	// Dormant is a controller whose API the cluster does not serve.
	Dormant State = "dormant"
	// Standby is a controller whose caches are filled, and that does not work yet.
	Standby State = "standby"
	// Active is a controller that holds a claim and has caught up with the last holder.
	Active State = "active"
)

// Problem is one thing that a controller cannot serve, and why.
type Problem struct {
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// Report is a controller's health at one moment.
type Report struct {
	Controller string
	State      State
	Problems   []Problem
	// Stuck names a key whose sync has not ended, or whose writes have not shown, for too long.
	Stuck string
	// Unable says why the controller could not do its work at all, claim or no claim.
	Unable string
	// Partial says that the controller is set up for only some of its work.
	Partial bool
	// Unread says why a file that the controller's settings name has not been usable since the process started.
	Unread string
}

// Board holds the health of a process's controllers. The zero value is ready for use.
type Board struct {
	mu      sync.Mutex
	entries []*Entry
}

// Add puts a controller on the board.
func (b *Board) Add(controller string, log *slog.Logger) *Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := &Entry{
		controller: controller, log: log, state: Starting,
		problems: map[problemID]string{}, reporters: map[string]int{}, probes: map[*func() string]struct{}{}, unable: map[problemID]string{},
	}
	degraded.WithLabelValues(controller)
	b.entries = append(b.entries, e)
	return e
}

// Reports returns every controller's health, in the order they were added.
func (b *Board) Reports() []Report {
	b.mu.Lock()
	entries := slices.Clone(b.entries)
	b.mu.Unlock()
	reports := make([]Report, len(entries))
	for i, e := range entries {
		reports[i] = e.Report()
	}
	return reports
}

// Entry is one controller's place on the board.
type Entry struct {
	controller string
	log        *slog.Logger

	mu       sync.Mutex
	state    State
	problems map[problemID]string
	// reporters counts, by subject, those that have a problem with it. Each range of a process may have the same one.
	reporters map[string]int
	// probes has one member for each running instance of the controller.
	probes  map[*func() string]struct{}
	unable  map[problemID]string
	unread  string
	partial bool
}

type problemID struct {
	reporter *Reporter
	subject  string
}

// SetState records how far the controller is while no instance of it runs.
func (e *Entry) SetState(state State) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = state
}

// SetPartial records whether the controller is set up for only some of its work.
func (e *Entry) SetPartial(partial bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.partial = partial
}

// SetUnread records why the controller has yet to read its files or, given nil, that it has read them.
func (e *Entry) SetUnread(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cause == nil {
		e.unread = ""
		return
	}
	if e.unread == "" {
		e.log.Warn("not ready until its files can be read", "cause", cause)
	}
	e.unread = cause.Error()
}

// Activate marks the controller active until the returned function is called. stuck says what is stuck, if anything.
func (e *Entry) Activate(stuck func() string) (deactivate func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.probes[&stuck] = struct{}{}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.probes, &stuck)
	}
}

// Report returns the controller's health.
func (e *Entry) Report() Report {
	e.mu.Lock()
	r := Report{Controller: e.controller, State: e.state, Unread: e.unread, Partial: e.partial}
	if len(e.unable) > 0 {
		r.Unable = slices.Min(slices.Collect(maps.Values(e.unable)))
	}
	for id, message := range e.problems {
		r.Problems = append(r.Problems, Problem{Subject: id.subject, Message: message})
	}
	probes := slices.Collect(maps.Keys(e.probes))
	e.mu.Unlock()
	slices.SortFunc(r.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	r.Problems = slices.CompactFunc(r.Problems, func(a, b Problem) bool { return a.Subject == b.Subject })
	for _, stuck := range probes {
		r.State = Active
		r.Stuck = cmp.Or(r.Stuck, (*stuck)())
	}
	return r
}

// Reporter reports problems for something that may end before the controller does.
type Reporter struct {
	entry  *Entry
	closed bool
}

// Reporter returns a new source of problems.
func (e *Entry) Reporter() *Reporter { return &Reporter{entry: e} }

// Set records the subject's problem or, given nil, that it has none. Its coming and going are logged.
func (r *Reporter) Set(subject string, problem error) {
	e := r.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	id := problemID{r, subject}
	_, had := e.problems[id]
	switch {
	case r.closed:
	case problem != nil:
		e.problems[id] = problem.Error()
		if had {
			return
		}
		e.count(subject, 1)
		if e.reporters[subject] == 1 {
			e.log.Warn("degraded", "subject", subject, "cause", problem)
		}
	case had:
		delete(e.problems, id)
		e.count(subject, -1)
		if e.reporters[subject] == 0 {
			e.log.Info("recovered", "subject", subject)
		}
	}
}

// SetUnable records that the subject keeps the controller from all of its work or, given nil, that it no longer does.
func (r *Reporter) SetUnable(subject string, cause error) {
	e := r.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	id := problemID{r, subject}
	if cause == nil || r.closed {
		delete(e.unable, id)
	} else {
		e.unable[id] = cause.Error()
	}
}

// count changes how many reporters have a problem with the subject.
func (e *Entry) count(subject string, change int) {
	e.reporters[subject] += change
	if e.reporters[subject] == 0 {
		delete(e.reporters, subject)
	}
	degraded.WithLabelValues(e.controller).Set(float64(len(e.reporters)))
}

// Close withdraws the reporter's problems.
func (r *Reporter) Close() {
	e := r.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	r.closed = true
	maps.DeleteFunc(e.unable, func(id problemID, _ string) bool { return id.reporter == r })
	for id := range e.problems {
		if id.reporter == r {
			delete(e.problems, id)
			e.count(id.subject, -1)
		}
	}
}
