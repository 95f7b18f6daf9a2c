package diagnosis

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// The finalizers that wait for other objects.
const (
	ClaimProtection = "kubernetes.io/pvc-protection"
	CRDCleanup      = "customresourcecleanup.apiextensions.k8s.io"
	// NamespaceContent stands in a Namespace's spec.
	NamespaceContent = string(corev1.FinalizerKubernetes)

	volumeProtection = "kubernetes.io/pv-protection"
)

var finalizerOwners = map[string]string{
	metav1.FinalizerDeleteDependents:           "garbage-collector-controller",
	metav1.FinalizerOrphanDependents:           "garbage-collector-controller",
	NamespaceContent:                           "namespace-controller",
	ClaimProtection:                            "persistentvolumeclaim-protection-controller",
	volumeProtection:                           "persistentvolume-protection-controller",
	"kubernetes.io/vac-protection":             "volumeattributesclass-protection-controller",
	"kubernetes.io/pv-controller":              binder,
	"batch.kubernetes.io/job-tracking":         "job-controller",
	"networking.k8s.io/service-cidr-finalizer": "service-cidr-controller",
	"resource.kubernetes.io/delete-protection": "resourceclaim-controller",
	"flyball.io/service-dns":                   "federation-service-dns-controller",
	"flyball.io/handback":                      propagator,
	convention.Finalizer:                       instanceController,
	v1alpha1.FederationFinalizer:               propagator,
}

// Finalizers returns the object's finalizers, including those in a Namespace's spec.
func Finalizers(obj Object) []string {
	finalizers := obj.GetFinalizers()
	if RefOf(obj).GroupKind() == (schema.GroupKind{Kind: "Namespace"}) {
		for _, name := range as[corev1.Namespace](obj).Spec.Finalizers {
			finalizers = append(finalizers, string(name))
		}
	}
	return finalizers
}

// Deleting judges an object that is being deleted, given a finding for each of its Finalizers.
func Deleting(obj Object, finalizers []Finding, now time.Time) Finding {
	grace := time.Duration(kinds.Int(obj, "metadata", "deletionGracePeriodSeconds")) * time.Second
	f := found(Waiting, "terminating since %s", obj.GetDeletionTimestamp().Add(-grace).UTC().Format(time.RFC3339))
	f.Causes = finalizers
	node := Ref{Kind: "Node", Name: kinds.Text(obj, "spec", "nodeName")}
	switch {
	case obj.GetKind() != "Pod" || node.Name == "" || grace == 0:
		return f.advise("ask again: nothing is seen to hold it")
	case now.Before(obj.GetDeletionTimestamp().Time):
		return f.advise("wait: it has %v to stop", grace)
	}
	f.Message += "; its node has not reported that it stopped"
	f.Leads = []Lead{{Ref: node, Needed: true}}
	return f.advise("see the kubelet of %s", node.Name)
}

// SearchResult is what a search through several kinds has found.
type SearchResult struct {
	// Objects need have only their metadata.
	Objects []Object
	// Unlisted are the resources that could not be listed, and Undiscovered the APIs that do not say which they have.
	Unlisted     map[string]error
	Undiscovered map[schema.GroupVersion]string
}

// Finalizer says which controller owns a finalizer, and what that controller waits for.
func Finalizer(obj Object, name string, remains SearchResult) Finding {
	owner := finalizerOwners[name]
	if name == convention.Finalizer {
		owner = cmp.Or(reporters[RefOf(obj).GroupKind().String()], owner)
	}
	f := found(Waiting, "belongs to %s", cmp.Or(owner, "the API server")).about("finalizer " + name).withController(owner)
	switch {
	case name == CRDCleanup:
		f = f.advise("give the API server a moment, then read its log")
	case owner == "":
		return foreignFinalizer(obj, name)
	case name == ClaimProtection:
		return claimInUse(f, obj, remains)
	case name == volumeProtection && kinds.Text(obj, "status", "phase") == string(corev1.VolumeBound):
		claim := Ref{Kind: "PersistentVolumeClaim", Namespace: kinds.Text(obj, "spec", "claimRef", "namespace"), Name: kinds.Text(obj, "spec", "claimRef", "name")}
		f.Message += ", which waits while " + claim.String() + " is bound to it"
		f.Leads = []Lead{{Ref: claim}}
		f.Controller = ""
		return f.advise("if its data may go, delete the claim: %s", claim.kubectl("delete"))
	}
	f = awaiting(f, remains)
	if name != NamespaceContent {
		return f
	}
	if failure := conditionOf(obj, string(corev1.NamespaceDeletionContentFailure)); failure.holds() {
		f.Causes = append(f.Causes, found(Waiting, "%s", failure.message).about(owner).advise("mend the API, webhook or right that this names"))
	}
	if left := conditionOf(obj, string(corev1.NamespaceFinalizersRemaining)); left.holds() && len(f.Leads) == 0 {
		f.Message += "; it reports: " + left.message
	}
	return f
}

// awaiting adds the objects that a finalizer's owner waits for, and the APIs that cannot be listed.
func awaiting(f Finding, remains SearchResult) Finding {
	if n := len(remains.Objects); n > 0 {
		// An object that is terminating is named first, since the controller may not have reached the others.
		first := RefOf(remains.Objects[max(0, slices.IndexFunc(remains.Objects, terminating))]).String()
		if n > 1 {
			first += fmt.Sprintf(" and %d more", n-1)
		}
		f.Message += ", which waits for " + first + " to go"
	}
	for _, gv := range slices.SortedFunc(maps.Keys(remains.Undiscovered), byName) {
		service := apiService(gv)
		api := found(Waiting, "cannot be listed, so nobody can tell that nothing is left in it").about("API " + gv.String())
		api.Leads = []Lead{{Ref: service}}
		f.Causes = append(f.Causes, api.advise("see %s", service.kubectl("describe")))
	}
	remains.Objects = filter(remains.Objects, terminating)
	return Owning(f, remains)
}

// claimInUse picks from the namespace's pods those that keep a claim.
func claimInUse(f Finding, claim Object, pods SearchResult) Finding {
	pods.Objects = filter(pods.Objects, func(obj Object) bool {
		pod := as[corev1.Pod](obj)
		return pod.Spec.NodeName != "" && slices.ContainsFunc(claimsOf(pod), func(l Lead) bool { return l.Name == claim.GetName() })
	})
	f = awaiting(f, pods)
	for _, pod := range filter(pods.Objects, func(pod Object) bool { return !terminating(pod) }) {
		f.Causes = append(f.Causes, found(Waiting, "uses the claim").Of(RefOf(pod)).advise("delete the pod, or scale down what owns it"))
	}
	return f
}

func foreignFinalizer(obj Object, name string) Finding {
	f := found(Waiting, "nothing records who added it").about("finalizer " + name)
	for _, entry := range obj.GetManagedFields() {
		var fields struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, added := fields.Metadata.Finalizers["v:"+strconv.Quote(name)]; added {
			f.Message = "was added by " + entry.Manager + ", and has not been removed"
		}
	}
	owner := "its controller"
	if domain, _, qualified := strings.Cut(name, "/"); qualified {
		owner = "the controller of " + domain
	}
	how := "with " + RefOf(obj).kubectl("edit")
	if !slices.Contains(obj.GetFinalizers(), name) {
		how = "through the Namespace's subresource finalize"
	}
	return f.advise("see that %s runs; if it is gone for good, do its clean-up by hand and remove the finalizer %s", owner, how)
}
