package convention

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestApplySetIDIsKros(t *testing.T) {
	got := ApplySetID(&metav1.ObjectMeta{Namespace: "default", Name: "shop"}, schema.GroupKind{Group: "kro.run", Kind: "WebApp"})
	if want := "applyset-bUhs03XfgpX4EY0G5YVwWtlUbNRjOkppZ-VHQpfqvfY-v1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLabelValue(t *testing.T) {
	seen := map[string]bool{}
	for length := 1; length <= 253; length++ {
		name := strings.Repeat("a.", 127)[:length-1] + "z"
		got := LabelValue(name)
		if len(validation.IsValidLabelValue(got)) > 0 || seen[got] || (got == name) != (length <= 63) {
			t.Errorf("%s gives %s", name, got)
		}
		seen[got] = true
	}
	// It is stored, so it may never change.
	if got, want := LabelValue(strings.Repeat("a", 64)), strings.Repeat("a", 46)+"-ffe054fe7ae0cb6d"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConditions(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	obj := &metav1.ObjectMeta{Generation: 1, CreationTimestamp: metav1.NewTime(start)}
	list := []metav1.Condition{{Type: "Leftover", Status: metav1.ConditionFalse}}
	for minute, step := range []struct {
		generation int64
		set        map[string]metav1.ConditionStatus
		want       string
	}{
		{1, nil, "A=Unknown@0 B=Unknown@0 Ready=Unknown@0 AwaitingReconciliation"},
		{1, map[string]metav1.ConditionStatus{"A": "False"}, "B=Unknown@0 A=False@1 Ready=False@1 A"},
		{1, map[string]metav1.ConditionStatus{"A": "False", "B": "False"}, "A=False@1 B=False@2 Ready=False@1 B"},
		{1, map[string]metav1.ConditionStatus{"A": "True", "B": "True"}, "A=True@3 B=True@3 Ready=True@3 Ready"},
		{2, map[string]metav1.ConditionStatus{"A": "True"}, "A=True@3 B=True@3 Ready=Unknown@4 B"},
	} {
		obj.Generation = step.generation
		c := NewConditions(obj, list, start.Add(time.Duration(minute)*time.Minute), "A", "B")
		for name, status := range step.set {
			c.Set(name, status, name, "")
		}
		list = c.List()
		var got string
		for _, condition := range list {
			got += fmt.Sprintf("%s=%s@%d ", condition.Type, condition.Status, condition.LastTransitionTime.Minute())
		}
		if got += list[len(list)-1].Reason; got != step.want {
			t.Errorf("minute %d: got %s, want %s", minute, got, step.want)
		}
	}
}

func TestPolicyFaults(t *testing.T) {
	for key, value := range map[string]string{
		DeletionPolicy: "Keep", AdoptionPolicy: "", OwnerReferences: "yes", PropagateLabels: "a*b", PropagateAnnotations: "a/b/*", ServiceAccount: "a/b/c",
	} {
		if _, err := ParsePolicy(map[string]string{key: value}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%q gives %v", key, value, err)
		}
	}
}

func TestChooseAccount(t *testing.T) {
	local, admin := Account{Name: "local"}, Account{Namespace: "ops", Name: "admin"}
	tests := []struct {
		name       string
		rules      Accounts
		named      Account
		namespaced bool
		want       string
	}{
		{"none", Accounts{}, Account{}, true, ""},
		{"any, without rules", Accounts{}, admin, true, "ops/admin"},
		{"the default", Accounts{Default: local}, Account{}, true, "local"},
		{"a default shuts out others", Accounts{Default: local}, admin, true, "refused"},
		{"an allowed one", Accounts{Default: local, Allowed: []Account{admin}}, admin, false, "ops/admin"},
		{"a name allows no other namespace", Accounts{Allowed: []Account{local}}, Account{Namespace: "ops", Name: "local"}, true, "refused"},
		{"no namespace to look in", Accounts{Default: local}, Account{}, false, "refused"},
	}
	for _, tt := range tests {
		account, err := tt.rules.Choose(Policy{Account: tt.named}, tt.namespaced)
		got := account.String()
		if err != nil {
			got = "refused"
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestASettledConditionKeepsAnotherProgramsMessage(t *testing.T) {
	for name, c := range map[string]struct {
		status     metav1.ConditionStatus
		generation int64
		want       string
	}{
		"settled":          {metav1.ConditionTrue, 1, "theirs"},
		"a new generation": {metav1.ConditionTrue, 2, "ours"},
		"a fault":          {metav1.ConditionFalse, 1, "ours"},
	} {
		last := []metav1.Condition{{Type: GraphVerified, Status: c.status, Reason: "Same", Message: "theirs", ObservedGeneration: 1}}
		conditions := NewConditions(&metav1.ObjectMeta{Generation: c.generation}, last, time.Now(), GraphVerified)
		conditions.Set(GraphVerified, c.status, "Same", "ours")
		if got := conditions.List()[0].Message; got != c.want {
			t.Errorf("%s: the message is %q, want %q", name, got, c.want)
		}
	}
}
