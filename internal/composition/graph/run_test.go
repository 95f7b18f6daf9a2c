package graph

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/internal/composition/convention"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

const thing = `{apiVersion: kro.run/v1, kind: Thing, metadata: {name: t, namespace: ns}, spec: {flag: false, words: [a, b]}}`

// play runs the graph against a cluster that stores what it is given, and returns the names in each wave.
func play(t *testing.T, schema string, nodes ...string) (*Run, string) {
	t.Helper()
	g, err := compileText(t, schema, nodes...)
	if err != nil {
		t.Fatal(err)
	}
	r := g.Start(object(t, thing), convention.Policy{})
	var waves []string
	for steps := r.Next(); len(steps) > 0; steps = r.Next() {
		var names []string
		for _, step := range steps {
			for _, obj := range step.Objects {
				names = append(names, obj.GetName())
			}
			r.Settle(step, Result{Live: step.Objects})
		}
		waves = append(waves, strings.Join(names, " "))
	}
	return r, strings.Join(waves, " | ")
}

func TestRun(t *testing.T) {
	const never, off = `readyWhen: ["${a.status.ready}"]`, `includeWhen: ["${schema.spec.flag}"]`
	grid := func(first, second string) string {
		return `{id: a, forEach: [{u: "${` + first + `}"}, {w: "${` + second + `}"}], template: {CM, metadata: {name: "${u}${w}"}}}`
	}
	tests := []struct {
		name          string
		nodes         []string
		waves, states string
	}{
		{"independent nodes share a wave", []string{node("c", "${a.kind}${b.kind}"), node("a", ""), node("b", "")}, "a b | c", "Ready Ready Ready"},
		{"an unready node holds back only its dependents", []string{node("a", "", never), node("b", "${a.kind}"), node("c", "")}, "a c", "Unready Waiting Ready"},
		{"exclusion spreads, even through optional access", []string{node("a", "", off), node("b", "${a.?kind}")}, "", "Excluded Excluded"},
		{"exclusion outranks waiting", []string{node("a", "", never), node("b", "${a.kind}", off)}, "a", "Unready Excluded"},
		{"so does one that is found late", []string{node("a", "", never), node("b", ""), node("c", "${b.kind}"), node("d", "", `includeWhen: ["${c.kind == ''}"]`), node("e", "${a.kind}${d.kind}")},
			"a b | c", "Unready Ready Ready Excluded Excluded"},
		{"an unset field is waited for", []string{node("a", "${schema.spec.text}")}, "", "Waiting"},
		{"but not in an includeWhen", []string{node("a", "", `includeWhen: ["${schema.spec.text == ''}"]`)}, "", "Failed"},
		{"the last dimension varies fastest", []string{grid("schema.spec.words", "['1', '2']")}, "a1 a2 b1 b2", "Ready"},
		{"a collection has a limit", []string{grid("schema.spec.words", "['1', '2', '3']")}, "", "Failed"},
		{"an empty one is ready, however long its other lists", []string{grid("'abcdef'.split('')", "schema.spec.words.filter(x, false)")}, "", "Ready"},
		{"of two nodes for one object the later fails", []string{node("a", ""), `{id: b, template: {CM, metadata: {name: a}}}`}, "a", "Ready Failed"},
		{"a name cannot leave its path", []string{`{id: a, template: {CM, metadata: {name: "${'../x'}"}}}`}, "", "Failed"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r, waves := play(t, "", tt.nodes...)
			var states []string
			for _, o := range r.Outcomes() {
				states = append(states, [...]string{"Undecided", "Excluded", "Waiting", "Unready", "Ready", "Failed"}[o.State])
			}
			if got := strings.Join(states, " "); waves != tt.waves || got != tt.states || r.Broken() != strings.Contains(tt.states, "Failed") {
				t.Errorf("got %q and %s, want %q and %s; outcomes: %v", waves, got, tt.waves, tt.states, r.Outcomes())
			}
		})
	}
}

func encoded(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(out.String())
}

func TestStatusLeavesOutWhatIsNotKnown(t *testing.T) {
	r, _ := play(t, `status: {unready: "${a.data.v}", deep: {pending: "${a.status.ready}"}, list: ["${b.kind}"], none: "${schema.spec.words.filter(w, false)}", bad: "${int(a.data.v)}"}`,
		node("a", "x", `readyWhen: ["${false}"]`), node("b", "", `includeWhen: ["${false}"]`))
	status, fault := r.Status()
	if got := encoded(status); got != `{"none":[],"unready":"x"}` || !strings.HasPrefix(fmt.Sprint(fault), "schema.status.bad: ") {
		t.Errorf("got %s and %v", got, fault)
	}
}

func TestConditions(t *testing.T) {
	const (
		builtIn = `"${runtime.newCondition({type: 'Up', status: runtime.condition(schema, 'Ready').status})}"`
		each    = `"${schema.spec.words.map(w, runtime.newCondition({type: w, status: 'False'}))}"`
		waiting = `"${runtime.newCondition({type: 'Late', status: a.status.ready ? 'True' : 'False'})}"`
		repeat  = `"${runtime.newCondition({type: 'a', status: 'True'})}"`
	)
	for entries, want := range map[string]string{
		builtIn + "," + each:    "Up=True a=False b=False complete",
		builtIn + "," + waiting: "Up=True",
		each + "," + repeat:     "b=False fault",
	} {
		r, _ := play(t, "status: {conditions: ["+entries+"]}", node("a", ""))
		conditions, complete, fault := r.Conditions([]metav1.Condition{{Type: "Ready", Status: "True"}})
		var got []string
		for _, c := range conditions {
			got = append(got, c.Type+"="+string(c.Status))
		}
		if complete {
			got = append(got, "complete")
		}
		if fault != nil {
			got = append(got, "fault")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v (%v), want %s", entries, got, fault, want)
		}
	}
}

func TestOnlyWhatASecretReachesIsWithheld(t *testing.T) {
	const secret = `{id: s, template: {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {v: hunter2}}}`
	r, _ := play(t, `status: {a: "${timestamp(relay.data.v)}"}`, secret, node("relay", "${s.data.v}"),
		node("far", "${string(ip(relay.data.v))}"), node("gate", "", `includeWhen: ["${s.data[s.data.v] == ''}"]`), node("named", "${string(ip(s.metadata.name + '-shown'))}"))
	_, fault := r.Status()
	told := fmt.Sprint(fault)
	for _, o := range r.Outcomes() {
		told += fmt.Sprintln(o.Cause)
	}
	if strings.Contains(told, "hunter2") || strings.Count(told, "withheld") != 2 || !strings.Contains(told, "no such key") || !strings.Contains(told, "s-shown") {
		t.Errorf("got %s", told)
	}
}

func TestPreview(t *testing.T) {
	g, err := compileText(t, `status: {known: "${a.data.v}", uid: "${a.metadata.uid}"}`,
		`{id: given, externalRef: {CM, metadata: {name: given}}}`, `{id: absent, externalRef: {CM, metadata: {name: absent}}}`,
		node("a", "${given.data.v}", `readyWhen: ["${a.status.ready}"]`), node("b", "x-${a.metadata.uid}", `includeWhen: ["${a.status.ready}"]`), node("c", "${b.data.v}"),
		`{id: d, forEach: [{k: "${absent.data.map(k, k)}"}], template: {CM, metadata: {name: "${k}"}}}`, node("e", "${string(size(d))}"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := g.Preview(object(t, thing), convention.Policy{}, []*unstructured.Unstructured{object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: given, namespace: ns}, data: {v: here}}`)})
	if err != nil {
		t.Fatal(err)
	}
	var values, unknown []string
	for _, step := range p.Steps {
		for _, obj := range step.Objects {
			values = append(values, obj.Object["data"].(map[string]any)["v"].(string))
		}
	}
	for _, problem := range p.Unknown {
		unknown = append(unknown, problem.Node+":"+problem.Path)
	}
	want := `[["here","<unknown: x-${a.metadata.uid}>","<unknown: ${b.data.v}>","<unknown: ${string(size(d))}>"],` +
		`["d:forEach[0]","b:includeWhen[0]","b:template.data.v","e:template.data.v","c:template.data.v",":schema.status.uid"],` +
		`{"known":"here","uid":"<unknown: ${a.metadata.uid}>"}]`
	if got := encoded([]any{values, unknown, p.Status}); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}
