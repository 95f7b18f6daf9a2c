package kinds

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The resources that are known by name.
const (
	Namespaces          = "namespaces"
	ConfigMaps          = "configmaps"
	Secrets             = "secrets"
	ServiceAccounts     = "serviceaccounts"
	Services            = "services"
	Autoscalers         = "horizontalpodautoscalers.autoscaling"
	StatefulSets        = "statefulsets.apps"
	Jobs                = "jobs.batch"
	CronJobs            = "cronjobs.batch"
	Claims              = "persistentvolumeclaims"
	DisruptionBudgets   = "poddisruptionbudgets.policy"
	Roles               = "roles.rbac.authorization.k8s.io"
	RoleBindings        = "rolebindings.rbac.authorization.k8s.io"
	ClusterRoles        = "clusterroles.rbac.authorization.k8s.io"
	ClusterRoleBindings = "clusterrolebindings.rbac.authorization.k8s.io"
)

var (
	template       = []string{"spec", "template", "spec"}
	statusReplicas = []string{"status", "replicas"}
)

var table = map[string]Kind{
	Namespaces:      {strip: without("spec")},
	ConfigMaps:      {hubOnly: named("kube-root-ca.crt"), withhold: withholdToolRecord},
	Secrets:         {withhold: withholdToolRecord, strip: stripToken},
	ServiceAccounts: {hubOnly: named("default"), strip: without("secrets")},
	Roles:           {grants: true},
	RoleBindings:    {grants: true, withhold: withholdBinding},

	Services:                            {Conditions: true, hubOnly: isAPIService, allocated: serviceAllocations, strip: stripService, merge: typed(mergeService)},
	"ingresses.networking.k8s.io":       {merge: typed(mergeIngress)},
	"networkpolicies.networking.k8s.io": {},

	"deployments.apps":       {Division: Replicas, Conditions: true, podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeDeployment)},
	"replicasets.apps":       {Division: Replicas, Conditions: true, podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeReplicaSet)},
	StatefulSets:             {Conditions: true, podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeStatefulSet)},
	"daemonsets.apps":        {Conditions: true, podSpec: template, started: daemonFields.present, pods: daemonFields, merge: typed(mergeDaemonSet)},
	"replicationcontrollers": {podSpec: template, started: statusReplicas, pods: replicaFields, merge: typed(mergeReplicationController)},
	Jobs:                     {Division: Parts, Conditions: true, podSpec: template, started: []string{"status", "startTime"}, pods: jobFields, strip: stripJob, merge: typed(mergeJob)},
	CronJobs:                 {podSpec: []string{"spec", "jobTemplate", "spec", "template", "spec"}, started: []string{"status", "active"}, merge: typed(mergeCronJob)},

	Autoscalers: {Division: Budget, Conditions: true, merge: typed(mergeAutoscaler)},
	// Argo CD calls a budget degraded if a condition is false, whatever its type. So the report is not among them.
	DisruptionBudgets: {local: true, merge: typed(mergeDisruptionBudget)},

	Claims:              {data: true, local: true, allocated: claimAllocations, strip: stripClaim, merge: typed(mergeClaim)},
	"persistentvolumes": {data: true, strip: without("spec", "claimRef")},

	ClusterRoles:        {grants: true, hubOnly: isSystemGrant, strip: stripAggregated},
	ClusterRoleBindings: {grants: true, hubOnly: isSystemGrant, withhold: withholdBinding},

	"priorityclasses.scheduling.k8s.io":                            {hubOnly: prefixed("system-")},
	"ingressclasses.networking.k8s.io":                             {},
	"storageclasses.storage.k8s.io":                                {},
	"mutatingwebhookconfigurations.admissionregistration.k8s.io":   {},
	"validatingwebhookconfigurations.admissionregistration.k8s.io": {},
	"limitranges": {},
	// The hub's API server reads the status of these.
	"resourcequotas": {},
	"customresourcedefinitions.apiextensions.k8s.io": {data: true, hubOnly: func(crd *Object) bool { return strings.HasSuffix(crd.GetName(), ".flyball.io") }},
	"apiservices.apiregistration.k8s.io":             {hubOnly: labelled("kube-aggregator.kubernetes.io/automanaged")},
}

// For returns the row of a resource, named as kubectl takes it.
func For(resource string) Kind {
	if k, ok := table[resource]; ok {
		return k
	}
	return Kind{merge: mergeAny}
}

// Known reports whether the table has a row for the resource.
func Known(resource string) bool {
	_, ok := table[resource]
	return ok
}

var (
	// defaults has no cluster-scoped kind but Namespaces. The others act on all of a member, and to copy them
	// flyball must be an administrator of the hub and of every member.
	defaults = []string{
		Namespaces, ConfigMaps, Secrets, Services, Autoscalers,
		"deployments.apps", "replicasets.apps", "daemonsets.apps", Jobs, "ingresses.networking.k8s.io",
		ServiceAccounts, Roles, RoleBindings, "networkpolicies.networking.k8s.io", StatefulSets, Claims, CronJobs, DisruptionBudgets,
	}
	// never are the resources that describe one cluster, or federation itself.
	never = []string{
		"events", "events.events.k8s.io", "leases.coordination.k8s.io", "nodes", "pods", "clusters.flyball.io", "placementpolicies.flyball.io",
	}
)

// FullName returns the name of a resource in the table, given its first word. It returns any other name as it is.
func FullName(name string) string {
	for full := range table {
		if schema.ParseGroupResource(full).Resource == name {
			return full
		}
	}
	return name
}

// Default returns FullName, and whether the resource is federated by default.
func Default(name string) (string, bool) {
	name = FullName(name)
	return name, slices.Contains(defaults, name)
}

// Choose returns the default resources, with those that the terms name and without those named after "-".
func Choose(terms []string) ([]string, error) {
	chosen := slices.Clone(defaults)
	for _, term := range terms {
		name, minus := strings.CutPrefix(term, "-")
		name = FullName(name)
		switch {
		case name == "" || name != strings.ToLower(name) || strings.ContainsAny(name, "*/@ "):
			return nil, fmt.Errorf("%q: name a resource in lower case and plural, such as widgets.example.com", term)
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
