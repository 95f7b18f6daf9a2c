package kinds

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// What deployment tools put on the objects that they install.
const (
	// HelmNamespaceAnnotation names the namespace of the object's release.
	HelmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	// HelmHookAnnotation names the steps of a release at which Helm creates the object.
	HelmHookAnnotation = "helm.sh/hook"
	helmRelease        = "meta.helm.sh/release-name"
	instanceLabel      = "app.kubernetes.io/instance"
	// applySetLabel marks the parent of an ApplySet, as kubectl's Secret or an instance of kro is.
	applySetLabel = "applyset.kubernetes.io/id"
)

// withholdToolRecord keeps back the Secrets and ConfigMaps in which the hub's tools keep their own state.
func withholdToolRecord(obj *Object, _ HubOnlyNamespace) Withheld {
	labels := obj.GetLabels()
	// Helm can also keep its records in ConfigMaps, which have no type.
	helmLabels := labels["owner"] == "helm" && strings.HasPrefix(obj.GetName(), "sh.helm.release.")
	switch {
	case helmLabels || strings.HasPrefix(Text(obj, "type"), "helm.sh/release"):
		return Withheld{Why: "it is Helm's record of a release on the hub", Expected: true}
	case labels[applySetLabel] != "":
		return Withheld{Why: "it is the record of an ApplySet on the hub", Expected: true}
	case labels["argocd.argoproj.io/secret-type"] != "" && !ownLabel(obj):
		return Withheld{Why: "it holds credentials of the hub's Argo CD" + needsLabel, Expected: true}
	}
	return Withheld{}
}

// OfTool reports whether an object of the API group instructs one of the hub's tools, and so is meant to stay there.
func OfTool(group string, obj metav1.Object) bool {
	if obj.GetLabels()[applySetLabel] != "" {
		return true
	}
	return slices.ContainsFunc([]string{"flyball.io", "kro.run", "fluxcd.io", "argoproj.io"}, func(domain string) bool {
		return group == domain || strings.HasSuffix(group, "."+domain)
	})
}

// Home returns the namespace that an object belongs to, or "". A cluster-scoped object without a label of its own belongs
// to that of its Helm release, if the Namespace opts it in or has done so.
func Home(obj metav1.Object, namespace func(name string) metav1.Object) string {
	if obj.GetNamespace() != "" {
		return obj.GetNamespace()
	}
	name := obj.GetAnnotations()[HelmNamespaceAnnotation]
	if name == "" || !v1alpha1.FollowsNamespace(obj) {
		return ""
	}
	if v1alpha1.TakesAll(namespace(name)) || obj.GetLabels()[HeldLabel] == v1alpha1.FederateAll {
		return name
	}
	return ""
}

// trackedByLabel reports whether Argo CD may have put the instance label on the object to track it. That label cannot
// stay behind like the other marks of tools, since applications select by it.
func trackedByLabel(obj *Object) bool {
	return Text(obj, "metadata", "labels", instanceLabel) != "" && Text(obj, "metadata", "annotations", helmRelease) == ""
}

// notArgos makes a member's Argo CD leave a copy alone, even if one of its Applications has the name in the instance label.
var notArgos = map[string]string{
	"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// IsHook reports whether Helm or Argo CD runs the object as a step of installing an application.
func IsHook(obj *Object) bool {
	annotations := obj.GetAnnotations()
	return annotations[HelmHookAnnotation] != "" || annotations["argocd.argoproj.io/hook"] != ""
}

// Application returns the name of the release or Application that the object is part of, or "".
func Application(obj *Object) string {
	if name := Text(obj, "metadata", "labels", instanceLabel); name != "" {
		return name
	}
	return Text(obj, "metadata", "annotations", helmRelease)
}
