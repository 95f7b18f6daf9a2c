package parity

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/test/testbed"
)

const (
	// calm is how long nothing must change before states are compared. The Job controller gathers pod changes for a second.
	calm = 2 * time.Second
	// stubborn is how long nothing must change before a difference is believed.
	stubborn = 20 * time.Second
)

// play is one scenario on one cluster or two, step by step.
type play struct {
	script *script
	sides  []side
	// reported holds the differences that have failed the test, so that later checkpoints show only new ones.
	reported map[string]bool
}

func newPlay(t *testing.T, s *script, clusters ...*cluster) *play {
	rs, err := parseRules(noiseFile + differencesFile)
	testbed.Must(t, err)
	if !slices.ContainsFunc(s.also, func(t target) bool { return t.kind == "Node" }) {
		anyNode, err := parseRule(`\bnode-\d+\b => <node>`)
		testbed.Must(t, err)
		rs = append(rs, anyNode)
	}
	p := &play{script: s, reported: map[string]bool{}}
	for _, c := range clusters {
		// The checksum keeps one scenario's namespace from being part of another's.
		one := side{cluster: c, namespace: fmt.Sprintf("%s-%02x", s.name, uint8(crc32.ChecksumIEEE([]byte(s.name)))), rules: slices.Concat(rs, s.ignore)}
		one.open(t, s)
		p.sides = append(p.sides, one)
	}
	return p
}

// run plays the steps, and ends with a checkpoint.
func (p *play) run(t *testing.T, steps []step) {
	t.Helper()
	p.perform(t, steps)
	p.compare(t, "the end", true)
}

func (p *play) perform(t *testing.T, steps []step) {
	t.Helper()
	for _, st := range steps {
		if st.verb == "compare" {
			p.compare(t, st.String(), false)
			continue
		}
		for _, s := range p.sides {
			s.play(t, st)
		}
	}
}

// compare waits until all sides have come to rest, and fails the test if they then differ. Events are sent
// from a queue and can come long after, so they are left to the last checkpoint, which waits longer.
func (p *play) compare(t *testing.T, where string, events bool) {
	t.Helper()
	var differences []string
	first, last := p.sides[0], p.sides[len(p.sides)-1]
	isEvent := func(line string) bool { return strings.HasPrefix(line[len("- "):], "Event ") }
	for rest := calm; rest <= stubborn || rest <= 3*stubborn && slices.ContainsFunc(differences, isEvent); rest += calm {
		p.awaitRest(t, where, rest)
		differences = slices.DeleteFunc(diff(first.state(), last.state()), func(line string) bool { return p.reported[line] || !events && isEvent(line) })
		if len(differences) == 0 {
			return
		}
	}
	for _, line := range differences {
		p.reported[line] = true
	}
	t.Errorf("at %s (- %s, + %s):\n%s", where, first.name, last.name, strings.Join(differences, "\n"))
}

// awaitRest waits until nothing is under way, and nothing has changed for the period.
func (p *play) awaitRest(t *testing.T, where string, period time.Duration) {
	t.Helper()
	testbed.Eventually(t, func() error {
		for _, s := range p.sides {
			objects, changed := s.live(s.namespace)
			if i := slices.IndexFunc(objects, underWay); i >= 0 {
				return fmt.Errorf("%s, at %s: %s %s has not been attended to", s.name, where, objects[i].GetKind(), objects[i].GetName())
			}
			if time.Since(changed) < period {
				return fmt.Errorf("%s, at %s: objects keep changing", s.name, where)
			}
		}
		return nil
	})
}

// underWay reports whether the object plainly waits for a controller, the scheduler or its node.
func underWay(obj *unstructured.Unstructured) bool {
	deleted := obj.GetDeletionTimestamp() != nil
	switch obj.GetKind() {
	case "Pod":
		phase, _, _ := unstructured.NestedString(obj.Object, "status", "phase")
		conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
		if deleted {
			return obj.GetAnnotations()[simulation+"linger"] == "" && len(obj.GetFinalizers()) == 0
		}
		// A pod with no node and a condition has been found unschedulable.
		placed, _, _ := unstructured.NestedString(obj.Object, "spec", "nodeName")
		return phase == "Pending" && obj.GetAnnotations()[simulation+"state"] != "pending" && (placed != "" || len(conditions) == 0)
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet":
		observed, _, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration")
		return !deleted && observed != obj.GetGeneration()
	}
	return false
}
