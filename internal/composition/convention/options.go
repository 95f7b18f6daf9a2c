package convention

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// spot is where an option may be written.
type spot string

const (
	onDefinition    spot = "a definition's annotations"
	onTemplate      spot = "a template's annotations"
	onInstance      spot = "an instance's annotations"
	inInstanceLabel spot = "an instance's labels"
)

// options has each option of composition, and the spots where it has an effect.
var options = map[string][]spot{
	DeletionPolicy: {onDefinition, onTemplate}, AdoptionPolicy: {onDefinition, onTemplate},
	PropagateLabels: {onDefinition}, PropagateAnnotations: {onDefinition}, OwnerReferences: {onDefinition},
	ServiceAccount: {onDefinition}, AllowBreaking: {onDefinition},
	Rollout: {onDefinition}, RolloutSoak: {onDefinition}, RolloutTimeout: {onDefinition}, RolloutPaused: {onDefinition},
	ApprovedRevision:  {onDefinition},
	KroDeletionPolicy: {onTemplate}, UpdatePolicy: {onTemplate}, LeaveFields: {onTemplate},
	Reconcile: {onInstance}, PinnedRevision: {onInstance}, RolloutOrder: {inInstanceLabel},
}

// othersKeys are the labels and annotations that flyball's other controllers read or write on users' objects.
var othersKeys = []string{
	v1alpha1.RollOnChangeAnnotation, v1alpha1.ConfigSeenAnnotation, v1alpha1.RolledAtAnnotation, v1alpha1.VolumeSizesAnnotation,
	v1alpha1.FederateLabel, v1alpha1.PolicyAnnotation, v1alpha1.AdoptAnnotation,
	"flyball.io/hub", "flyball.io/source", "flyball.io/digest", "flyball.io/federated", "flyball.io/members", "flyball.io/kept",
	"flyball.io/revisions", "flyball.io/copy-revision", "flyball.io/picked", "flyball.io/stages", "flyball.io/version", v1alpha1.AllAnnotation,
	"flyball.io/placement", "flyball.io/replace-stuck-pods", "flyball.io/address-pool",
}

const flyballPrefix = "flyball.io/"

// PolicyOf returns a definition's policy. It refuses any option that is unknown or misplaced, or has a value that is not understood.
func PolicyOf(definition metav1.Object) (Policy, error) {
	spots := []spot{onDefinition}
	if isOrWasChild(definition) {
		spots = append(spots, onTemplate)
	}
	policy, policyErr := ParsePolicy(definition.GetAnnotations())
	_, rolloutErr := ParseRollout(definition.GetAnnotations())
	return policy, cmp.Or(checkAnnotations(definition.GetAnnotations(), spots...), checkLabels(definition.GetLabels()), policyErr, rolloutErr)
}

// CheckInstance refuses an option of an instance that is unknown or misplaced, or has a value that is not understood.
// One that the policy passes on by name is checked on the children.
func (p Policy) CheckInstance(instance metav1.Object) error {
	spots := []spot{onInstance}
	if isOrWasChild(instance) {
		spots = append(spots, onTemplate)
	}
	annotations := maps.Clone(instance.GetAnnotations())
	for key := range chosen(annotations, p.Annotations) {
		delete(annotations, key)
	}
	err := cmp.Or(checkAnnotations(annotations, spots...), checkLabels(instance.GetLabels(), inInstanceLabel))
	if mode := strings.ToLower(annotations[Reconcile]); err == nil && !slices.Contains([]string{"", "enabled", "suspended", "disabled"}, mode) {
		return fmt.Errorf(`annotation %s must be "suspended", "disabled" or "enabled"`, Reconcile)
	}
	return err
}

// CheckTemplate refuses a key of a child's that is unknown or misplaced. Any child may be an instance itself.
func CheckTemplate(kind string, labels, annotations map[string]string) error {
	spots := []spot{onTemplate, onInstance}
	if kind == Definition.Source().Kind {
		spots = append(spots, onDefinition)
	}
	return cmp.Or(checkAnnotations(annotations, spots...), checkLabels(labels, inInstanceLabel))
}

// CheckInner refuses an option in metadata where composition reads none: a pod template's, or that for the generated CRD.
func CheckInner(labels, annotations map[string]string) error {
	return cmp.Or(checkAnnotations(annotations), checkLabels(labels))
}

func isOrWasChild(obj metav1.Object) bool {
	return obj.GetLabels()[PartOf] != "" || WasReleased(obj)
}

func checkAnnotations(annotations map[string]string, spots ...spot) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		reserved := strings.HasPrefix(key, flyballPrefix) || strings.HasPrefix(key, KroPrefix)
		if err := checkKey("annotation", key, reserved, spots); err != nil {
			return err
		}
	}
	return nil
}

// checkLabels passes labels under kro.run/, which mark children and instances.
func checkLabels(labels map[string]string, spots ...spot) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := checkKey("label", key, strings.HasPrefix(key, flyballPrefix), spots); err != nil {
			return err
		}
	}
	return nil
}

// checkKey also refuses a key outside the reserved prefixes if it is nearly an option, as when the slip is in the prefix.
func checkKey(sort, key string, reserved bool, spots []spot) error {
	belongs, known := options[key]
	switch {
	case known && slices.ContainsFunc(belongs, func(s spot) bool { return slices.Contains(spots, s) }):
		return nil
	case known:
		return fmt.Errorf("the %s %s has no effect here: it belongs in %s", sort, key, belongs[len(belongs)-1])
	case slices.Contains(othersKeys, key):
		return nil
	case reserved || slices.ContainsFunc(optionNames, func(option string) bool { return slipFor(key, option) }):
		return suggest.Unknown(sort, key, slices.Concat(optionNames, othersKeys))
	}
	return nil
}

var optionNames = slices.Sorted(maps.Keys(options))

// slipFor reports whether the key is the option, or nearly. Other projects have options of the same names under prefixes of their own.
func slipFor(key, option string) bool {
	key = strings.ToLower(key)
	return (strings.HasPrefix(key, "fl") || strings.HasPrefix(key, "kro.")) && suggest.Near(key, option)
}

// CheckDeletion refuses to delete the children of an instance that seems to ask, in a way that has no effect, to keep them.
func (p Policy) CheckDeletion(instance metav1.Object) error {
	if !MayMeanKeep(instance) {
		return nil
	}
	return p.CheckInstance(instance)
}

// MayMeanKeep reports whether the object has a label or annotation that looks like a deletion policy, and does not say to delete.
func MayMeanKeep(obj metav1.Object) bool {
	return mayMean(obj, func(value string) bool { return !strings.EqualFold(value, Delete) }, DeletionPolicy, KroDeletionPolicy)
}

func mayMean(obj metav1.Object, means func(value string) bool, names ...string) bool {
	for _, entries := range []map[string]string{obj.GetAnnotations(), obj.GetLabels()} {
		for key, value := range entries {
			if means(value) && slices.ContainsFunc(names, func(option string) bool { return slipFor(key, option) }) {
				return true
			}
		}
	}
	return false
}

// Tightened returns the annotations of a CRD with each safeguard that its definition asks for, or seems to. It loosens
// none, so it holds also for a definition that is refused.
func Tightened(inForce map[string]string, definition metav1.Object, accounts Accounts, namespaced bool) map[string]string {
	next := map[string]string{}
	maps.Copy(next, inForce)
	if MayMeanKeep(definition) {
		next[DeletionPolicy] = Keep
	}
	wanted := definition.GetAnnotations()
	if mayMean(definition, func(value string) bool { return value != Allow }, AdoptionPolicy) {
		next[AdoptionPolicy] = Refuse
	} else if next[AdoptionPolicy] == Allow && wanted[AdoptionPolicy] != Allow {
		delete(next, AdoptionPolicy)
	}
	if account, err := ParseAccount(wanted[ServiceAccount]); err == nil {
		if _, err := accounts.Choose(Policy{Account: account}, namespaced); err == nil {
			next[ServiceAccount] = wanted[ServiceAccount]
		}
	}
	return next
}
