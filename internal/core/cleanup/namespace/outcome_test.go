package namespace

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestConditions(t *testing.T) {
	stuck := outcome{undiscovered: []string{"cannot discover example.com/v1"}, kinds: []leftover{
		{resource: schema.GroupResource{Group: "apps", Resource: "deployments"}, count: 1, finalizers: map[string]int{"b": 1}},
		{resource: schema.GroupResource{Resource: "configmaps"}, count: 3, finalizers: map[string]int{"a": 1, "b": 3}},
		{resource: schema.GroupResource{Resource: "secrets"}, err: errors.New("refused")},
	}}
	check := func(got []corev1.NamespaceCondition, want ...string) {
		t.Helper()
		var lines []string
		for _, c := range got {
			line := fmt.Sprintf("%s since %d", c.Reason, c.LastTransitionTime.Unix())
			if c.Status == corev1.ConditionTrue {
				line += ": " + c.Message
			}
			lines = append(lines, line)
		}
		if diff := cmp.Diff(want, lines); diff != "" {
			t.Errorf("conditions (-want +got):\n%s", diff)
		}
	}

	first := conditions(nil, stuck, time.Unix(1, 0))
	check(first,
		"DiscoveryFailed since 1: Some API groups may hide content: cannot discover example.com/v1",
		"ParsedGroupVersions since 1",
		"ContentDeletionFailed since 1: Some content cannot be deleted: secrets: refused",
		"SomeResourcesRemain since 1: Objects are left: configmaps (3), deployments.apps (1)",
		"SomeFinalizersRemain since 1: Objects wait for finalizers: a (1), b (4)")
	if diff := cmp.Diff(first, conditions(first, stuck, time.Unix(2, 0))); diff != "" {
		t.Errorf("the same outcome changed the conditions:\n%s", diff)
	}
	check(conditions(first, outcome{}, time.Unix(3, 0)),
		"ResourcesDiscovered since 3", "ParsedGroupVersions since 1", "ContentDeleted since 3", "ContentRemoved since 3", "ContentHasNoFinalizers since 3")
}
