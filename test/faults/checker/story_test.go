package checker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// step is one request in an audit log. Steps come a second apart and take no time, unless they say otherwise.
type step struct {
	cluster, agent, verb string
	// target is RESOURCE/NAME, in the namespace run-0000001.
	target string
	// metadata and fields are the answer, as the insides of YAML maps. Its UID is its name, unless uid is set.
	metadata, fields, uid string
	// body is what was sent, in the same form.
	body string
	code int
	// lasts is in seconds. An unanswered request has only its arrival in the log.
	lasts      int
	unanswered bool
}

func by(controller, identity string) string {
	return fmt.Sprintf("flyball/v1 (%s; %s; 0/1)", controller, identity)
}

func write(verb, target, fields string, metadata ...string) step {
	return step{verb: verb, target: target, fields: fields, metadata: strings.Join(metadata, ", ")}
}

func (s step) as(agent string) step    { s.agent = agent; return s }
func (s step) in(cluster string) step  { s.cluster = cluster; return s }
func (s step) withUID(uid string) step { s.uid = uid; return s }
func (s step) answered(code int) step  { s.code = code; return s }
func (s step) lasting(seconds int) step {
	s.lasts = seconds
	return s
}
func (s step) cutOff() step { s.unanswered = true; return s }

func claim(controller, holders string) step {
	return write("update", "leases/flyball-claim-"+controller, "", `annotations: {flyball.io/holders: "`+holders+`"}`)
}

func ownedBy(uid string) string { return "ownerReferences: [{uid: " + uid + ", controller: true}]" }

var storyStart = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func logOf(t *testing.T, steps []step) *Log {
	t.Helper()
	var l Log
	for i, s := range steps {
		resource, name, _ := strings.Cut(s.target, "/")
		namespace := "run-0000001"
		if resource == "leases" {
			namespace = "kube-system"
		}
		body := fmt.Sprintf(`{metadata: {name: "%s", namespace: %s, uid: "%s", resourceVersion: "%d", %s}, %s}`, name, namespace, cmp.Or(s.uid, name), i+1, s.metadata, s.fields)
		if s.verb == "list" {
			body = "{items: [" + s.fields + "]}"
		}
		answer, err := yaml.YAMLToJSON([]byte(body))
		if err != nil {
			t.Fatal(err)
		}
		sent, err := yaml.YAMLToJSON([]byte("{" + s.body + "}"))
		if err != nil {
			t.Fatal(err)
		}
		began := storyStart.Add(time.Duration(i) * time.Second)
		e := auditEvent{AuditID: fmt.Sprint(i), Stage: "RequestReceived", Verb: s.verb, UserAgent: s.agent, RequestReceivedTimestamp: began, StageTimestamp: began}
		e.ObjectRef.Resource, e.ObjectRef.Namespace, e.ObjectRef.Name = resource, namespace, name
		events := []auditEvent{e}
		if !s.unanswered {
			e.Stage, e.StageTimestamp = "ResponseComplete", began.Add(time.Duration(s.lasts)*time.Second)
			e.ResponseStatus.Code, e.ResponseObject = cmp.Or(s.code, 200), answer
			e.RequestObject = sent
			events = append(events, e)
		}
		for _, e := range events {
			line, err := json.Marshal(e)
			if err == nil {
				err = l.Add(cmp.Or(s.cluster, Hub), append(line, '\n'))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return &l
}

// story is a log, and the rule that it breaks, if any.
type story struct {
	name   string
	breaks string
	steps  []step
}

func judge(t *testing.T, verdict func(*Log) []Violation, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			found := verdict(logOf(t, s.steps))
			if s.breaks != "" && len(found) == 0 {
				t.Errorf("found nothing, want a breach of %q", s.breaks)
			}
			for _, v := range found {
				if v.Rule != s.breaks {
					t.Errorf("found %v, want %q", v, s.breaks)
				}
			}
		})
	}
}
