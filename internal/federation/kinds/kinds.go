// Package kinds is the table of what differs between federated kinds: what a copy leaves out, how an
// object is divided, and how its members' status is merged. It is pure.
package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/federation/placement"
)

// Object is an object of any kind.
type Object = unstructured.Unstructured

// Division is how an object is shared between members.
type Division int

// The divisions.
const (
	// Whole gives each member the same.
	Whole Division = iota
	// Replicas divides spec.replicas.
	Replicas
	// Parts divides a Job, once.
	Parts
	// Budget divides an autoscaler's limits.
	Budget
)

// The resources that propagation knows by name.
const (
	Namespaces      = "namespaces"
	ConfigMaps      = "configmaps"
	Secrets         = "secrets"
	ServiceAccounts = "serviceaccounts"
	Services        = "services"
	Autoscalers     = "horizontalpodautoscalers.autoscaling"
	StatefulSets    = "statefulsets.apps"
	CronJobs        = "cronjobs.batch"
	Claims          = "persistentvolumeclaims"
)

// Kind is a row of the table. The zero value copies objects whole and leaves their status alone.
type Kind struct {
	Division Division
	// Conditions says that the status has conditions, and can take one of ours.
	Conditions bool

	// podSpec is the path to a workload's pod spec, and started to a status field that shows that it has pods.
	podSpec, started []string
	pods             podFields
	data             bool
	hubOnly          func(*Object) bool
	strip            func(*Object, placement.Record)
	merge            func(Members) (map[string]any, error)
}

var (
	template       = []string{"spec", "template", "spec"}
	statusReplicas = []string{"status", "replicas"}
)

var table = map[string]Kind{
	Namespaces:      {strip: without("spec")},
	ConfigMaps:      {hubOnly: named("kube-root-ca.crt")},
	Secrets:         {strip: stripToken},
	ServiceAccounts: {hubOnly: named("default"), strip: without("secrets")},
	Services:        {Conditions: true, hubOnly: isAPIService, strip: stripService, merge: typed(mergeService)},

	"deployments.apps":            {Division: Replicas, Conditions: true, podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeDeployment)},
	"replicasets.apps":            {Division: Replicas, Conditions: true, podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeReplicaSet)},
	"daemonsets.apps":             {Conditions: true, podSpec: template, started: []string{"status", "currentNumberScheduled"}, pods: daemonFields, merge: typed(mergeDaemonSet)},
	"jobs.batch":                  {Division: Parts, Conditions: true, podSpec: template, started: []string{"status", "startTime"}, pods: jobFields, strip: stripJob, merge: typed(mergeJob)},
	Autoscalers:                   {Division: Budget, Conditions: true, merge: typed(mergeAutoscaler)},
	"ingresses.networking.k8s.io": {merge: typed(mergeIngress)},

	"statefulsets.apps":      {podSpec: template, started: statusReplicas, pods: replicaFields, merge: mergeAny},
	"replicationcontrollers": {podSpec: template, started: statusReplicas, pods: replicaFields, merge: mergeAny},
	"cronjobs.batch":         {podSpec: []string{"spec", "jobTemplate", "spec", "template", "spec"}, started: []string{"status", "active"}},
	"persistentvolumeclaims": {data: true, strip: without("spec", "volumeName")},
	"persistentvolumes":      {data: true, strip: without("spec", "claimRef")},
	// The hub's API server reads the status of these.
	"resourcequotas": {},
	"customresourcedefinitions.apiextensions.k8s.io": {data: true, hubOnly: func(crd *Object) bool { return strings.HasSuffix(crd.GetName(), ".flyball.io") }},
	"apiservices.apiregistration.k8s.io":             {},
}

// For returns the row of a resource, named as kubectl takes it.
func For(resource string) Kind {
	if k, ok := table[resource]; ok {
		return k
	}
	return Kind{merge: mergeAny}
}

var (
	defaults = []string{
		Namespaces, ConfigMaps, Secrets, Services, Autoscalers,
		"deployments.apps", "replicasets.apps", "daemonsets.apps", "jobs.batch", "ingresses.networking.k8s.io",
	}
	// never are the resources that describe one cluster, or federation itself.
	never = []string{
		"events", "events.events.k8s.io", "leases.coordination.k8s.io", "nodes", "pods", "clusters.flyball.io", "placementpolicies.flyball.io",
	}
)

// Default returns the full name of a kind that is federated by default, given that or its first word.
func Default(name string) (string, bool) {
	i := slices.IndexFunc(defaults, func(full string) bool { return full == name || schema.ParseGroupResource(full).Resource == name })
	if i < 0 {
		return name, false
	}
	return defaults[i], true
}

// Choose returns the default resources, with those that the terms name and without those named after "-".
func Choose(terms []string) ([]string, error) {
	chosen := slices.Clone(defaults)
	for _, term := range terms {
		name, minus := strings.CutPrefix(term, "-")
		name, _ = Default(name)
		switch {
		case name == "" || name != strings.ToLower(name) || strings.ContainsAny(name, "*/@ "):
			return nil, fmt.Errorf("%q: name a resource in lower case and plural, such as statefulsets.apps", term)
		case minus && !slices.Contains(chosen, name):
			return nil, fmt.Errorf("%q: it is not among %s", term, strings.Join(chosen, ", "))
		case slices.Contains(never, name):
			return nil, fmt.Errorf("%s cannot be federated: they belong to one cluster", name)
		}
		chosen = slices.DeleteFunc(chosen, func(other string) bool { return other == name })
		if !minus {
			chosen = append(chosen, name)
		}
	}
	return chosen, nil
}

// HubOnly reports whether the object is one that every cluster makes for itself.
func (k Kind) HubOnly(obj *Object) bool {
	if obj.GetLabels()["kubernetes.io/bootstrapping"] != "" {
		return true
	}
	return k.hubOnly != nil && k.hubOnly(obj)
}

func named(name string) func(*Object) bool {
	return func(obj *Object) bool { return obj.GetName() == name }
}

func isAPIService(obj *Object) bool {
	return obj.GetNamespace() == metav1.NamespaceDefault && obj.GetName() == "kubernetes"
}

// Workload reports whether a local controller would start or scale pods for the kind.
func (k Kind) Workload() bool { return k.podSpec != nil || k.Division == Budget }

// Started reports whether the workload's status shows pods.
func (k Kind) Started(obj *Object) bool {
	if k.started == nil {
		return false
	}
	value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, k.started...)
	return found && !empty(value)
}

// Int returns a number of an object, or 0 if either is absent.
func Int(obj *Object, path ...string) int64 {
	if obj == nil {
		return 0
	}
	n, _, _ := unstructured.NestedInt64(obj.Object, path...)
	return n
}

// Text returns a string of an object, or "".
func Text(obj *Object, path ...string) string {
	s, _, _ := unstructured.NestedString(obj.Object, path...)
	return s
}

// Draft returns a shallow copy. Its metadata may be changed, and its spec only through SetSpec. The rest is shared
// with the original, which also makes comparing the two quick.
func Draft(obj *Object) *Object {
	draft := &Object{Object: maps.Clone(obj.Object)}
	if metadata, ok := obj.Object["metadata"].(map[string]any); ok {
		draft.Object["metadata"] = maps.Clone(metadata)
	}
	return draft
}

// SetSpec sets a field of the spec, where the object has one, and leaves alone any other object that shares that spec.
func SetSpec[T int64 | bool](obj *Object, field string, value T) {
	if spec, ok := obj.Object["spec"].(map[string]any); ok {
		spec = maps.Clone(spec)
		spec[field] = value
		obj.Object["spec"] = spec
	}
}
