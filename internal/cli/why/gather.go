package why

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/cli/kindname"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// gatherer reads what each diagnosis needs.
type gatherer struct {
	expected loop.Slice
	now      time.Time
	requests atomic.Int64
	// clusters has the members that have been tried, and under "" the cluster that was asked.
	clusters map[string]connection
}

func (g *gatherer) examine(ctx context.Context, lead diagnosis.Lead) diagnosis.Finding {
	r, err := g.cluster(ctx, lead.Member)
	if err != nil {
		f := diagnosis.Unread("", err)
		f.Advice = "ask about it with a kubeconfig of that cluster"
		return f
	}
	obj := lead.Object
	if obj == nil {
		obj, err = r.get(ctx, lead.Ref)
	}
	switch {
	case apierrors.IsNotFound(err) && lead.Needed:
		return diagnosis.Missing(lead.Ref)
	case apierrors.IsNotFound(err):
		return diagnosis.Finding{State: diagnosis.Healthy}
	case err != nil:
		return diagnosis.Unread("", err)
	case obj.GetDeletionTimestamp() != nil:
		return g.deleting(ctx, r, obj)
	case lead.Member == "" && (v1alpha1.Federated(obj) || r.impliedByNamespace(ctx, obj)):
		unready := g.unreadyMembers(ctx, obj)
		return r.withEvent(ctx, obj, func(last diagnosis.Event) diagnosis.Finding { return diagnosis.Federated(obj, unready, last) })
	}
	return g.local(ctx, r, obj)
}

// impliedByNamespace reports whether a workload that no controller has taken up is left to federation by its Namespace's label.
func (r *reader) impliedByNamespace(ctx context.Context, obj object) bool {
	resource, err := r.resource(obj.GroupVersionKind().GroupKind())
	if err != nil {
		return false
	}
	k := kinds.For(resource.String())
	takenUp := k.Started(obj) || kinds.Int(obj, "status", "observedGeneration") > 0
	if !k.HasPods() || takenUp || !v1alpha1.FollowsNamespace(obj) {
		return false
	}
	ns, err := r.fetch(ctx, kind.Namespace.Metadata().Source(), "", obj.GetNamespace())
	return err == nil && v1alpha1.Implied(ns, obj)
}

// local examines an object that the cluster's own controllers serve.
func (g *gatherer) local(ctx context.Context, r *reader, obj object) diagnosis.Finding {
	var judge func(diagnosis.Event) diagnosis.Finding
	var unread []diagnosis.Finding
	// A list that is cut short is a fair sample, and the status has the totals.
	list := func(k kind.Any, selector string) (objects []object, all bool) {
		objects, err := r.list(ctx, whole(k, obj.GetNamespace(), selector))
		if err != nil && !errors.Is(err, errTooManyObjects) {
			unread = append(unread, diagnosis.Unread("its "+k.Source().Resource.Resource, err))
		}
		return objects, err == nil
	}
	owned := func(k kind.Any) ([]object, bool) {
		objects, all := list(k, selectorOf(obj))
		return slices.DeleteFunc(objects, func(o object) bool { return !metav1.IsControlledBy(o, obj) }), all
	}
	var pods diagnosis.Pods
	switch gk := diagnosis.RefOf(obj).GroupKind().String(); gk {
	case "Deployment.apps":
		replicaSets, _ := owned(kind.ReplicaSet)
		return withCauses(diagnosis.Deployment(obj, replicaSets), unread)
	case "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicationController":
		pods.Items, pods.All = owned(kind.Pod)
		if diagnosis.DeletesFailedPods(obj) && diagnosis.Replicated(obj, pods, diagnosis.Event{}, g.now).State != diagnosis.Healthy {
			pods.Warnings = r.kubeletWarnings(ctx, obj.GetNamespace())
		}
		judge = func(last diagnosis.Event) diagnosis.Finding { return diagnosis.Replicated(obj, pods, last, g.now) }
	case "Job.batch":
		pods.Items, pods.All = owned(kind.Pod)
		judge = func(last diagnosis.Event) diagnosis.Finding { return diagnosis.Job(obj, pods, last, g.now) }
	case "CronJob.batch":
		jobs, _ := owned(kind.Job)
		judge = func(last diagnosis.Event) diagnosis.Finding { return diagnosis.CronJob(obj, jobs, g.now, last) }
	case "Pod":
		return r.pod(ctx, obj, g.now)
	case "PersistentVolumeClaim":
		var class object
		var err error
		if ref := diagnosis.ClassOf(obj); ref.Name != "" {
			class, err = r.get(ctx, ref)
		}
		judge = func(last diagnosis.Event) diagnosis.Finding { return diagnosis.Claim(obj, class, err, last) }
	case "Service", "Ingress.networking.k8s.io":
		judge = func(last diagnosis.Event) diagnosis.Finding { return diagnosis.Address(obj, last) }
		if selector := selectorOf(obj); selector != "" {
			endpoints, _ := list(kind.EndpointSlice, discoveryv1.LabelServiceName+"="+obj.GetName())
			pods.Items, _ = list(kind.Pod, selector)
			if len(unread) == 0 {
				judge = func(last diagnosis.Event) diagnosis.Finding {
					return diagnosis.Service(obj, endpoints, pods.Items, last)
				}
			}
		}
	case "ResourceGraphDefinition.kro.run":
		return r.definition(ctx, obj)
	case "Cluster.flyball.io":
		return diagnosis.Cluster(obj)
	default:
		return g.withMissingController(ctx, r, obj, r.other(ctx, obj))
	}
	return withCauses(r.withEvent(ctx, obj, judge), unread)
}

func withCauses(f diagnosis.Finding, unread []diagnosis.Finding) diagnosis.Finding {
	f.Causes = append(f.Causes, unread...)
	return f
}

// selectorOf reads spec.selector, which is a plain map in the core group.
func selectorOf(obj object) string {
	if plain, _, err := unstructured.NestedStringMap(obj.Object, "spec", "selector"); err == nil {
		return labels.Set(plain).String()
	}
	given, _, _ := unstructured.NestedMap(obj.Object, "spec", "selector")
	var selector metav1.LabelSelector
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(given, &selector) // The server has validated it.
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// commonlyOwned are the kinds that are searched for objects that a custom resource owns.
var commonlyOwned = []kind.Any{kind.Deployment, kind.StatefulSet, kind.DaemonSet, kind.Job, kind.Pod, kind.PersistentVolumeClaim}

// other examines a kind that has no diagnosis of its own.
func (r *reader) other(ctx context.Context, obj object) diagnosis.Finding {
	api, _ := r.served.Kind(obj.GroupVersionKind().GroupKind())
	if definition := r.definitionName(ctx, obj, api.Resource); definition != "" {
		return r.instance(ctx, obj, definition)
	}
	f := diagnosis.Generic(obj, slices.Contains(api.Subresources, "status"))
	if f.State == diagnosis.Healthy || !kindname.Custom(api.Group) || !api.Namespaced {
		return f
	}
	var sources []kind.Source
	for _, k := range commonlyOwned {
		sources = append(sources, kind.Source{Resource: k.Source().Resource, Form: kind.MetadataOnly, Namespace: obj.GetNamespace()})
	}
	return diagnosis.Owning(f, r.search(ctx, sources, func(o object) bool { return metav1.IsControlledBy(o, obj) }))
}
