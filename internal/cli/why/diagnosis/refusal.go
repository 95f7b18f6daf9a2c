package diagnosis

import (
	"regexp"
	"strings"
)

// The API server's refusals reach conditions and Events only as text.
var (
	overQuota      = regexp.MustCompile(`(exceeded|failed) quota: ([a-z0-9.-]+)[,:] ([^;]*)`)
	uncountedQuota = regexp.MustCompile(`status unknown for quota: ([a-z0-9.-]+)`)
	absentAccount  = regexp.MustCompile(`serviceaccount "([a-z0-9.-]+)" not found`)
)

// refused adds the reason why the API server did not take a request that was made for the object.
func refused(f Finding, obj Object, message string) Finding {
	near := func(kind, name string) Ref { return Ref{Kind: kind, Namespace: obj.GetNamespace(), Name: name} }
	cause := found(Waiting, "%s", message).about("the API server").advise("change the template, or the rule that refuses it")
	if m := overQuota.FindStringSubmatch(message); m != nil {
		quota := near("ResourceQuota", m[2])
		cause = found(Waiting, "exceeded quota: %s", m[3]).Of(quota).advise("ask for less, or raise the quota with %s", quota.kubectl("edit"))
		if m[1] == "failed" {
			cause = found(Waiting, "%s", m[3]).Of(quota).advise("give each container those requests and limits, or add a LimitRange with defaults")
		}
	} else if m := uncountedQuota.FindStringSubmatch(message); m != nil {
		cause = found(Waiting, "its usage has not been counted").Of(near("ResourceQuota", m[1])).withController("resourcequota-controller")
	} else if m := absentAccount.FindStringSubmatch(message); m != nil {
		cause = Missing(near("ServiceAccount", m[1]))
		if m[1] == "default" {
			cause.Advice = ""
			cause.Controller = "serviceaccount-controller"
		}
	} else if strings.Contains(message, "failed calling webhook") {
		cause = cause.advise("bring that webhook back, or remove its configuration")
	} else if strings.Contains(message, "is forbidden: User ") {
		cause = cause.advise("grant the controller that right; `flyball rbac` prints flyball's roles")
	}
	f.Causes = append(f.Causes, cause)
	return f
}
