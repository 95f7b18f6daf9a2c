package unfederated

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// Settings say what is federated.
type Settings struct {
	// Federated are the resources, named as kubectl takes them.
	Federated []string
	// Dedicated means that every object opts in.
	Dedicated bool
	HubOnly   kinds.HubOnlyNamespace
}

const pods = "pods"

// maxWatches bounds the cost on a hub with very many CRDs.
const maxWatches = 96

// wants picks the kinds that applications may have objects of. Secrets are left out unless they are federated, since
// there is no right to read only their labels.
func (s Settings) wants(api discovery.API) bool {
	name := api.String()
	switch {
	case !api.Can(rbac.List, rbac.Watch) || api.Group == v1alpha1.GroupVersion.Group:
		return false
	case s.federates(api.Resource):
		return !s.Dedicated
	}
	return name != kinds.Secrets && (name == pods || kinds.Known(name) || !builtIn(api))
}

func builtIn(api discovery.API) bool {
	return kinds.Known(api.String()) || kind.Scheme.IsGroupRegistered(api.Group)
}

func (s Settings) federates(r kind.Resource) bool { return slices.Contains(s.Federated, r.String()) }

// choose returns the kinds to watch, built-in ones first, and how many more there are.
func (s Settings) choose(served []discovery.API) (watched []discovery.API, left int) {
	var custom []discovery.API
	for _, api := range served {
		switch {
		case !s.wants(api):
		case builtIn(api):
			watched = append(watched, api)
		default:
			custom = append(custom, api)
		}
	}
	watched = append(watched, custom...)
	return watched[:min(len(watched), maxWatches)], max(0, len(watched)-maxWatches)
}

// selector returns the labels of the objects that may need a word. With wholesale, some namespace has all of its contents opt in.
func (s Settings) selector(r kind.Resource, wholesale bool) string {
	switch {
	case wholesale && !s.Dedicated && !r.Namespaced && r.String() != kinds.Namespaces:
		return "" // Any may be a hook.
	case s.federates(r):
		return fmt.Sprintf("%s,%[1]s notin (true,false)", v1alpha1.FederateLabel)
	case wholesale && r.Namespaced:
		return ""
	}
	return v1alpha1.FederateLabel
}

// explain says why an object that asks to be federated is not, or is "". namespaceLabel is the value of the label on the Namespace that it belongs to.
func (s Settings) explain(r kind.Resource, obj metav1.Object, namespaceLabel string) string {
	// An object with a controller may have inherited its labels, and is that controller's business.
	if obj.GetDeletionTimestamp() != nil || metav1.GetControllerOfNoCopy(obj) != nil {
		return ""
	}
	value, labelled := obj.GetLabels()[v1alpha1.FederateLabel]
	valid := value == "true" || value == "false" || (value == v1alpha1.FederateAll && r.String() == kinds.Namespaces)
	if labelled && !valid {
		return fmt.Sprintf("the label %s must be true or false, or on a Namespace all; it is %q", v1alpha1.FederateLabel, value)
	}
	if !labelled && !r.Namespaced && namespaceLabel == "" && obj.GetAnnotations()[kinds.HelmHookAnnotation] != "" {
		return s.explainHook(r)
	}
	wholesale := (s.Dedicated && r.Namespaced) || namespaceLabel == v1alpha1.FederateAll
	implied := wholesale && !s.HubOnly(obj.GetNamespace()) && !kinds.OfTool(r.Group, obj) && !kinds.For(r.String()).HubOnly(stub(obj))
	asks := (labelled && value != "false") || (!labelled && implied)
	switch {
	case !asks || s.federates(r):
		return ""
	case r.String() == pods:
		return "a Pod belongs to one cluster, and this one stays on the hub; make it a Job to run it in the members"
	}
	return fmt.Sprintf("objects of this kind stay on the hub, unless flyball runs with --federate=%s", r)
}

// explainHook is for a cluster-scoped hook, on which Helm does not record the release's namespace.
func (s Settings) explainHook(r kind.Resource) string {
	why := "a cluster-scoped hook does not name its release's namespace, so it stays on the hub; if pods in the members need it, label it " + v1alpha1.FederateLabel + "=true"
	if !s.federates(r) {
		why += fmt.Sprintf(" and run flyball with --federate=%s", r)
	}
	return why
}

// stub returns as much of an object as the table's rules read of its metadata.
func stub(obj metav1.Object) *kinds.Object {
	s := &kinds.Object{}
	s.SetNamespace(obj.GetNamespace())
	s.SetName(obj.GetName())
	s.SetLabels(obj.GetLabels())
	return s
}
