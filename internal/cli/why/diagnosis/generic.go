package diagnosis

import (
	"cmp"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// reporters are the controllers that write the status of kinds with no diagnosis of their own.
var reporters = map[string]string{
	"HorizontalPodAutoscaler.autoscaling": "horizontal-pod-autoscaler-controller",
	"PodDisruptionBudget.policy":          "disruption-controller",
	"ResourceQuota":                       "resourcequota-controller",
	"PersistentVolume":                    binder,
	"ResourceGraphDefinition.kro.run":     "resource-graph-definition",
	"GraphRevision.internal.kro.run":      "graph-revision",
}

var remedies = map[string]string{
	"Node":                                "bring the node and its kubelet back, or delete the Node",
	"APIService.apiregistration.k8s.io":   "bring back the server behind it or, if that is gone for good, delete the APIService",
	"ResourceGraphDefinition.kro.run":     "correct the definition; `flyball render` checks one without a cluster",
	"PodDisruptionBudget.policy":          "it blocks drains: have more of its pods ready, or allow more to be unavailable",
	"HorizontalPodAutoscaler.autoscaling": "check its target, the pods' requests and the metrics API",
}

// The conditions that kinds commonly have, by whether True is good.
var (
	goodConditions = []string{"Ready", "Available", "NamesAccepted", "Established", "Synced", "Healthy", "Accepted", "Programmed", "Succeeded", "AbleToScale", "ScalingActive", "DisruptionAllowed"}
	badConditions  = []string{"Failed", "Stalled", "Degraded", "Denied"}
)

// Generic judges any kind by the conventions for a status. reports says that the kind has a status subresource.
func Generic(obj Object, reports bool) Finding {
	kind := RefOf(obj).GroupKind().String()
	f := byConvention(obj, reports, reporters[kind])
	if f.State != Healthy && f.Controller == "" {
		f.Advice = cmp.Or(remedies[kind], "see that the controller of "+kind+" runs, and read its log")
	}
	return f
}

func byConvention(obj Object, reports bool, controller string) Finding {
	status, _ := obj.Object["status"].(map[string]any)
	conditions := conditionsOf(obj)
	phase := kinds.Text(obj, "status", "phase")
	observed := cmp.Or(kinds.Int(obj, "status", "observedGeneration"), conditionOf(obj, "Ready").generation)
	_, counted, _ := unstructured.NestedFieldNoCopy(status, "hard")
	switch {
	case observed > 0 && observed < obj.GetGeneration():
		return unobserved(obj).withController(controller)
	case controller != "" && len(conditions) == 0 && !counted && cmp.Or(phase, "Pending") == "Pending":
		return found(Waiting, "no controller has reported on it").withController(controller)
	case len(status) == 0 && reports:
		return found(Unknown, "no controller has reported on it: its status is empty")
	}
	hasReady := conditionOf(obj, "Ready").status != ""
	var good []string
	for _, c := range conditions {
		switch {
		case slices.Contains(badConditions, c.name) && c.holds():
			return found(Failed, "%s", c)
		case hasReady && c.name != "Ready":
			// Ready sums up the others.
		case !slices.Contains(goodConditions, c.name):
		case c.holds():
			good = append(good, c.name)
		default:
			return found(Waiting, "%s", c)
		}
	}
	switch message := join(": ", "its phase is "+phase, kinds.Text(obj, "status", "message")); {
	case len(good) > 0:
		return found(Healthy, "is %s", join(", ", good...))
	case phase == "Failed" || phase == "Error":
		return found(Failed, "%s", message)
	case phase == "Pending":
		return found(Waiting, "%s", message)
	case phase != "":
		return found(Healthy, "%s", message)
	}
	return found(Healthy, "reports nothing that it waits for")
}

// Owning adds leads to the dependents of the finding's object, and causes for the kinds that could not be listed.
func Owning(f Finding, dependents SearchResult) Finding {
	for _, obj := range dependents.Objects {
		f.Leads = append(f.Leads, Lead{Ref: RefOf(obj)})
	}
	var unread []Finding
	for _, resource := range slices.Sorted(maps.Keys(dependents.Unlisted)) {
		// A controller would get these errors too. Any other may be particular to the user.
		if err := dependents.Unlisted[resource]; apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) {
			f.Causes = append(f.Causes, found(Waiting, "cannot be listed: %v", err).about(resource).advise("bring back the server or the conversion webhook behind it"))
		} else {
			unread = append(unread, Unread(resource, err))
		}
	}
	if len(unread) > 0 {
		unread[0].Alike = len(unread) - 1
		f.Causes = append(f.Causes, unread[0])
	}
	return f
}
