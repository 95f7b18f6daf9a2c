// Package checker judges flyball by the API servers' audit logs alone. It shares no code with flyball.
//
// A log says that a write took effect at some moment between its arrival and its answer, and of a request
// that was cut off, only that it may have. A rule reports what is wrong whichever way those fell.
package checker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Hub names the cluster that flyball runs on. Any other is a member.
const Hub = "hub"

// administrator is the user of the hub that the suite is, and the commands that it runs.
const administrator = "admin"

const propagation = "federation-propagation-controller"

// RunName matches the name of a run. Its namespace, and each of its objects that has none, bears it.
var RunName = regexp.MustCompile(`run-\d{7}`)

// Log holds the requests of one or more clusters. The zero value is empty.
type Log struct {
	requests []*request
	open     map[string]*request
	restore  *Restore
}

// span is the time in which something happened.
type span struct{ began, ended time.Time }

type request struct {
	span
	cluster, verb, resource, subresource, namespace, name, agent, user string
	// code is 0 if the log has no answer.
	code         int
	body, answer json.RawMessage
	// shown holds the objects in the answer.
	shown []*object
}

type auditEvent struct {
	AuditID, Stage, Verb, UserAgent          string
	ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
	User                                     struct{ Username string }
	ResponseStatus                           struct{ Code int }
	RequestObject, ResponseObject            json.RawMessage
	RequestReceivedTimestamp, StageTimestamp time.Time
}

// Add takes in whole lines of the audit log of one of a cluster's API servers.
func (l *Log) Add(cluster string, lines []byte) error {
	if l.open == nil {
		l.open = map[string]*request{}
	}
	for line := range bytes.Lines(lines) {
		var e auditEvent
		if err := json.Unmarshal(line, &e); err != nil {
			return fmt.Errorf("read the audit log of %s: %w", cluster, err)
		}
		r := l.open[e.AuditID]
		if r == nil {
			r = &request{cluster: cluster, verb: e.Verb, agent: e.UserAgent, user: e.User.Username}
			l.requests = append(l.requests, r)
			l.open[e.AuditID] = r
		}
		r.resource, r.subresource, r.namespace, r.name = e.ObjectRef.Resource, e.ObjectRef.Subresource, e.ObjectRef.Namespace, e.ObjectRef.Name
		r.span = span{e.RequestReceivedTimestamp, e.StageTimestamp}
		if e.Stage == "RequestReceived" {
			continue
		}
		delete(l.open, e.AuditID)
		r.code = e.ResponseStatus.Code
		r.body, r.answer = e.RequestObject, e.ResponseObject
		if err := r.decode(); err != nil {
			return fmt.Errorf("read the answer to %s: %w", r, err)
		}
	}
	slices.SortStableFunc(l.requests, func(a, b *request) int { return a.began.Compare(b.began) })
	return nil
}

func (r *request) writes() bool { return r.verb != "get" && r.verb != "list" && r.verb != "watch" }

func (r *request) succeeded() bool { return r.code/100 == 2 && r.answer != nil }

// refused reports whether the request is known to have changed nothing.
func (r *request) refused() bool {
	return r.code >= http.StatusBadRequest && r.code < http.StatusInternalServerError
}

func (r *request) String() string {
	return fmt.Sprintf("%s %s %s/%s in %s at %s", r.verb, r.resource, r.namespace, r.name, r.cluster, r.began.Format("15:04:05.000"))
}

func (r *request) run() string {
	return cmp.Or(RunName.FindString(r.namespace), RunName.FindString(r.name), string(RunName.Find(r.answer)))
}

// Writer is who a write says that it is from.
type Writer struct {
	Controller, Identity string
	Range, Of            int
}

var controllerAgent = regexp.MustCompile(`^flyball/\S+ \((.+); (.+); (\d+)/(\d+)\)$`)

// WriterOf reads the user agent of one of flyball's controllers.
func WriterOf(agent string) (w Writer, ok bool) {
	parts := controllerAgent.FindStringSubmatch(agent)
	if parts == nil {
		return w, false
	}
	w.Controller, w.Identity = parts[1], parts[2]
	w.Range, _ = strconv.Atoi(parts[3]) // The pattern admits only digits.
	w.Of, _ = strconv.Atoi(parts[4])
	return w, true
}

// The rules.
const (
	OneWriter   = "one writer"
	NoSurplus   = "no surplus pod"
	ExactJobs   = "exact jobs"
	OwnerLives  = "no deletion while the owner lives"
	NoDuplicate = "no duplicate"
	NoGhost     = "no act on a ghost"
	NoHarm      = "no harm by a move"
	NoRevert    = "no revert by a restore"
	SameEnd     = "same end state"
	Silence     = "silence"
)

// Violation is one breach of a rule. Run is empty if it concerns no run in particular.
type Violation struct{ Rule, Run, Detail string }

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s: %s", v.Rule, cmp.Or(v.Run, "no run"), v.Detail)
}

// Safety returns the breaches of the rules that hold at every moment.
func (l *Log) Safety() []Violation {
	if l.restore != nil {
		return l.restore.breaches(l.requests)
	}
	return newHistory(l.requests).breaches()
}

func (h *history) breaches() []Violation {
	return slices.Concat(h.strayWrites(), h.surplusPods(), h.surplusSets(), h.miscountedJobs(), h.wrongDeletions(), h.duplicates(),
		h.harmfulMoves(), h.reverts(h.wasPutBack))
}

// Requests returns how many requests the log holds.
func (l *Log) Requests() int { return len(l.requests) }
