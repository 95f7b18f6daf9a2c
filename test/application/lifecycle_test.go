//go:build extended

package application

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

const one, two, three = "member-1", "member-2", "member-3"

// shop is the chart's release on a hub with three simulated members.
type shop struct {
	Hub
	members map[string]*testbed.Bed
}

func TestLifecycle(t *testing.T) {
	sandbox := testbed.Private(t, "--members=3", "--nodes=1")
	s := shop{members: map[string]*testbed.Bed{}}
	for i, name := range []string{one, two, three} {
		s.members[name] = sandbox.Member(t, i+1)
		RunFlyball(t, s.members[name])
	}
	s.Hub = NewHub(t, sandbox, s.members)
	step := func(name string, f func(*testing.T)) {
		if !t.Run(name, f) {
			t.Fatal(s.Kubectl(t, "get", "events", "--namespace", Namespace, "--field-selector=type=Warning"))
		}
	}

	step("install", func(t *testing.T) {
		s.Install(t)
		s.expectRolledOut(t, "first", one, two, three)
		s.expectHookRan(t, "first", one, two, three)
		s.awaitWhole(t, "first", one, two, three)
	})
	stopObserving := observe(t, s.Hub, s.members)
	step("upgrade", func(t *testing.T) {
		s.Helm(t, "upgrade", "shop", chart, "--set=edition=second")
		s.expectRolledOut(t, "second", one, two, three)
		s.expectHookRan(t, "second", one, two, three)
		s.awaitWhole(t, "second", one, two, three)
	})
	step("rollback", func(t *testing.T) {
		s.Helm(t, "rollback", "shop")
		s.expectRolledOut(t, "first", one, two, three)
		s.awaitWhole(t, "first", one, two, three)
	})
	step("drain", func(t *testing.T) {
		for _, name := range []string{one, two} {
			s.Drain(t, 0, name)
			testbed.Must(t, s.lacks(t, name, slices.Concat(tiers, needs)))
		}
		s.awaitWhole(t, "first", three)
	})
	step("drain of the last member", func(t *testing.T) {
		if out := s.Drain(t, 2, three); !strings.Contains(out, "nowhere to go") {
			t.Errorf("drain printed:\n%s", out)
		}
		s.expectRolledOut(t, "first", three)
		s.Flyball(t, 0, "drain", one, "--undo")
		s.awaitWhole(t, "first", one)
		s.Drain(t, 0, three)
		testbed.Must(t, s.lacks(t, three, slices.Concat(tiers, needs)))
	})
	step("undo", func(t *testing.T) {
		s.Flyball(t, 0, "drain", two, "--undo")
		s.Flyball(t, 0, "drain", three, "--undo")
		s.awaitWhole(t, "first", one, two, three)
	})
	step("the CronJob fires once", s.expectSingleRuns)
	step("the hub keeps the release, and runs nothing", func(t *testing.T) {
		testbed.Must(t, testbed.Equal("on the hub", s.Kubectl(t, "get", "pods,pvc,pv", "--all-namespaces", "--output=name"), ""))
		for name, m := range s.members {
			testbed.Must(t, testbed.Equal("Secrets in "+name, m.Kubectl(t, "get", "secrets", "--namespace", Namespace, "--output=name"), "secret/password\n"))
		}
	})
	var picked []string
	var spare string
	step("two members are picked", func(t *testing.T) { picked, spare = s.pickTwo(t) })
	step("fail-over, and an upgrade meanwhile", func(t *testing.T) {
		s.power(t, "stop", picked[0])
		s.awaitWhole(t, "first", picked[1], spare)
		s.Helm(t, "upgrade", "shop", chart, "--set=edition=third")
		s.expectHookRan(t, "third", picked[1], spare)
		s.expectRolledOut(t, "third", picked[1], spare)
	})
	step("the lost member returns", func(t *testing.T) {
		s.power(t, "resume", picked[0])
		s.awaitWhole(t, "third", picked...)
		testbed.Eventually(t, func() error { return s.lacks(t, spare, slices.Concat(tiers, needs)) })
	})
	stopObserving()
	step("uninstall", func(t *testing.T) {
		s.Helm(t, "uninstall", "shop")
		for _, name := range picked {
			testbed.Must(t, s.lacks(t, name, slices.Concat(tiers, needs, []part{cronJob})))
			// The chart asks that claims go with their set.
			testbed.Eventually(t, func() error { return s.lacks(t, name, claims) })
		}
	})
}

// pickTwo gives the Namespace a policy that leaves one member spare, and waits until that is empty.
func (s shop) pickTwo(t *testing.T) (picked []string, spare string) {
	s.Apply(t, "flyball-system", "{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: two}, spec: {pick: 2}}")
	s.Kubectl(t, "annotate", "namespace", Namespace, "flyball.io/placement-policy=two")
	testbed.Eventually(t, func() error {
		picked = nil
		for name := range s.members {
			if s.lacks(t, name, slices.Concat(tiers, needs)) == nil {
				spare = name
			} else {
				picked = append(picked, name)
			}
		}
		return testbed.Equal("members with a copy", len(picked), 2)
	})
	s.awaitWhole(t, "first", picked...)
	return picked, spare
}

func (s shop) power(t *testing.T, verb, member string) {
	t.Helper()
	run(t, 0, testbed.Root("bin", "flyball-sandbox"), verb, member, "--dir", filepath.Dir(s.Dir))
}

// shows compares a JSONPath template, filled in from the member's copy.
func (s shop) shows(t *testing.T, member string, p part, template, want string) error {
	obj, err := p.get(t.Context(), s.members[member])
	if err != nil {
		return fmt.Errorf("%s: %w", member, err)
	}
	got, err := testbed.Fill(template, obj)
	return cmp.Or(err, testbed.Equal(fmt.Sprint(template, " of ", p, " in ", member), got, want))
}

func (s shop) lacks(t *testing.T, member string, parts []part) error {
	for _, p := range parts {
		if _, err := p.get(t.Context(), s.members[member]); !apierrors.IsNotFound(err) {
			return cmp.Or(err, fmt.Errorf("%s still has %s", member, p))
		}
	}
	return nil
}

const edition = "{.spec.template.spec.containers[0].env[0].value}"

func (s shop) rolledOut(t *testing.T, want string, members []string) (err error) {
	for _, member := range members {
		for _, tier := range tiers {
			err = cmp.Or(err, s.shows(t, member, tier, edition+" {.status.replicas} {.status.updatedReplicas} {.status.readyReplicas}", want+" 2 2 2"))
		}
	}
	return err
}

// expectRolledOut does not wait, since Helm has.
func (s shop) expectRolledOut(t *testing.T, want string, members ...string) {
	t.Helper()
	testbed.Must(t, s.rolledOut(t, want, members))
}

func (s shop) expectHookRan(t *testing.T, want string, members ...string) {
	t.Helper()
	for _, member := range members {
		testbed.Must(t, s.shows(t, member, part{"batch/v1", "jobs", "migrate"}, edition+" {.status.succeeded}", want+" 1"))
	}
}

// awaitWhole waits until the members have all of the application, and no other is published.
func (s shop) awaitWhole(t *testing.T, want string, members ...string) {
	t.Helper()
	testbed.Within(t, patience, func() error {
		err := s.rolledOut(t, want, members)
		for _, member := range members {
			err = cmp.Or(err, s.shows(t, member, catalog, "{.spec.edition}", want), s.shows(t, member, cronJob, "{.spec.suspend}", "true"))
			for _, p := range needs {
				err = cmp.Or(err, s.shows(t, member, p, "{.metadata.name}", p.name))
			}
			for _, p := range claims {
				err = cmp.Or(err, s.shows(t, member, p, "{.status.phase}", "Bound"))
			}
		}
		return err
	})
	s.AwaitAddresses(t, members...)
}

// expectSingleRuns waits for a run of the CronJob, and demands that none is in two members.
func (s shop) expectSingleRuns(t *testing.T) {
	testbed.Within(t, patience, func() error {
		ranIn := map[string]string{}
		for name, m := range s.members {
			runs, err := m.Client.BatchV1().Jobs(Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "job=report"})
			testbed.Must(t, err)
			for _, job := range runs.Items {
				if other := ranIn[job.Name]; other != "" {
					t.Fatalf("%s ran in %s and %s", job.Name, other, name)
				}
				ranIn[job.Name] = name
			}
		}
		return testbed.Equal("the CronJob has run", len(ranIn) > 0, true)
	})
}
