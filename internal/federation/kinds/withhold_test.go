package kinds

import (
	"strings"
	"testing"
)

func TestWithheld(t *testing.T) {
	const own = `labels: {flyball.io/federate: "true"}`
	for _, tt := range []struct{ name, resource, object, why string }{
		{"its own account", RoleBindings, `{metadata: {namespace: app}, subjects: [{kind: ServiceAccount, name: x}]}`, ""},
		{"a user after an account", RoleBindings, `{metadata: {namespace: app}, subjects: [{kind: ServiceAccount, name: x}, {kind: User, name: u}]}`, `user "u"`},
		{"a group", RoleBindings, `{metadata: {namespace: app}, subjects: [{kind: Group, name: g}]}`, `group "g"`},
		{"another namespace's account", RoleBindings, `{metadata: {namespace: app}, subjects: [{kind: ServiceAccount, name: x, namespace: ci}]}`, `namespace "ci"`},
		{"a user, with the label", RoleBindings, `{metadata: {` + own + `}, subjects: [{kind: User, name: u}]}`, ""},
		{"a user, with a controller's label", RoleBindings, `{metadata: {` + own + `, ownerReferences: [{controller: true}]}, subjects: [{kind: User, name: u}]}`, `user "u"`},
		{"an application's account, cluster-wide", ClusterRoleBindings, `{subjects: [{kind: ServiceAccount, name: x, namespace: app}]}`, ""},
		{"a system account", ClusterRoleBindings, `{subjects: [{kind: ServiceAccount, name: x, namespace: kube-system}]}`, `"kube-system"`},
		{"a release, even with the label", Secrets, `{metadata: {` + own + `}, type: helm.sh/release.v1}`, "Helm's"},
		{"a release in a ConfigMap", ConfigMaps, `{metadata: {name: sh.helm.release.v1.db.v1, labels: {owner: helm}}}`, "Helm's"},
		{"a ConfigMap that only names Helm", ConfigMaps, `{metadata: {name: settings, labels: {owner: helm}}}`, ""},
		{"an ApplySet's parent", Secrets, `{metadata: {labels: {applyset.kubernetes.io/id: x}}}`, "ApplySet"},
		{"Argo CD's credentials", Secrets, `{metadata: {labels: {argocd.argoproj.io/secret-type: cluster}}}`, "Argo CD"},
	} {
		got := For(tt.resource).Withheld(parse(t, tt.object), func(name string) bool { return name == "kube-system" }).Why
		if (got == "") != (tt.why == "") || !strings.Contains(got, tt.why) {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.why)
		}
	}
}

func TestAnOverrideCannotChangeAGrant(t *testing.T) {
	base := parse(t, `{roleRef: {name: view}}`)
	for overridden, refused := range map[string]bool{
		`{roleRef: {name: view}, metadata: {labels: {a: b}}}`: false,
		`{roleRef: {name: admin}}`:                            true,
		`{roleRef: {name: view}, subjects: [{name: u}]}`:      true,
	} {
		if err := For(RoleBindings).CheckGrant(base, parse(t, overridden)); (err != nil) != refused {
			t.Errorf("%s: got %v", overridden, err)
		}
	}
}
