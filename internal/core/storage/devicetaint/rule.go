package devicetaint

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// recountDelay lets changes that come close together share one count of a rule's pods.
const recountDelay = time.Second

func evicting(rule *resourcev1.DeviceTaintRule) bool {
	return rule.Spec.Taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}

func (c *controller) ruleChanged(change loop.Change[*resourcev1.DeviceTaintRule]) {
	rule := change.New
	if rule == nil {
		return
	}
	change.Wake(loop.KeyOf(rule))
	if !change.Replay && evicting(rule) && (change.Added() || change.Old.Generation != rule.Generation) {
		for pod := range c.podsToEvict(rule) {
			change.Wake(pod)
		}
	}
}

func (c *controller) wakeRules(wakeAfter func(loop.Key, time.Duration)) {
	for _, rule := range c.rules.All() {
		if evicting(rule) {
			wakeAfter(loop.KeyOf(rule), recountDelay)
		}
	}
}

// podsToEvict returns the pods that the rule will evict, or would if its effect were NoExecute.
func (c *controller) podsToEvict(rule *resourcev1.DeviceTaintRule) sets.Set[loop.Key] {
	pods := sets.New[loop.Key]()
	taint := rule.Spec.Taint
	taint.Effect = resourcev1.DeviceTaintEffectNoExecute
	evictsFrom := func(d device) bool {
		_, evicts := deadline(taint, d.Tolerations)
		return evicts && selects(rule.Spec.DeviceSelector, d)
	}
	for _, claim := range c.claims.All() {
		if !slices.ContainsFunc(devicesOf(claim), evictsFrom) {
			continue
		}
		for _, pod := range podclaims.Using(c.pods, claim) {
			if evictable(pod) {
				pods.Insert(loop.KeyOf(pod))
			}
		}
	}
	return pods
}

func (c *controller) syncRule(ctx context.Context, key loop.Key) error {
	rule, ok := c.rules.Get("", key.Name)
	if !ok {
		return nil
	}
	condition, write := progress(rule, c.podsToEvict(rule).Len())
	if !write {
		return nil
	}
	rule = rule.DeepCopy()
	if changed := meta.SetStatusCondition(&rule.Status.Conditions, condition); !changed {
		return nil
	}
	if _, err := client.Updating(c.env.Client, taintRule).As(name).UpdateStatus(ctx, rule); err != nil {
		return fmt.Errorf("report the rule's progress: %w", err)
	}
	return nil
}

// progress returns the rule's condition, unless the one it has is still right. A preview is given once for each spec.
func progress(rule *resourcev1.DeviceTaintRule, pods int) (_ metav1.Condition, write bool) {
	want := metav1.Condition{Type: resourcev1.DeviceTaintConditionEvictionInProgress, Status: metav1.ConditionFalse, ObservedGeneration: rule.Generation}
	have := meta.FindStatusCondition(rule.Status.Conditions, want.Type)
	current := have != nil && have.ObservedGeneration == rule.Generation
	switch {
	case evicting(rule) && pods > 0:
		want.Status = metav1.ConditionTrue
		want.Reason = "PodsPendingEviction"
		want.Message = fmt.Sprintf("Pods yet to be evicted: %d.", pods)
	case current && have.Status == metav1.ConditionFalse:
		return want, false
	case evicting(rule):
		want.Reason = "Completed"
		want.Message = "No pod is left to evict."
	default:
		want.Reason = "NoEffect"
		want.Message = fmt.Sprintf("Pods that the effect NoExecute would evict: %d. They are counted once for each change of the spec.", pods)
	}
	return want, true
}
