package propagation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// editorRoleName names the ClusterRole that lets those with `edit` in a namespace write its PlacementPolicies.
const editorRoleName = "flyball:placement-policy-editor"

var editorVerbs = []string{rbac.Get, rbac.List, rbac.Watch, rbac.Create, rbac.Update, rbac.Patch, rbac.Delete}

// installedKinds each select one object, in the order of installedObjects.
var installedKinds = []kind.Whole[*kinds.Object]{
	installedKind(admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies"), "ValidatingAdmissionPolicy", orphanPolicyName),
	installedKind(admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings"), "ValidatingAdmissionPolicyBinding", orphanPolicyName),
	installedKind(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), "ClusterRole", editorRoleName),
}

func installedKind(resource schema.GroupVersionResource, kindName, name string) kind.Whole[*kinds.Object] {
	return kind.Unstructured(kind.Resource{GroupVersionResource: resource, Kind: kindName}).Only(kind.Scope{Fields: "metadata.name=" + name})
}

func installRights() []rbac.Right {
	// Only someone who holds a right can put it in a role.
	rights := []rbac.Right{rbac.May(member.Policy, editorVerbs...).IfGranted()}
	for _, k := range installedKinds {
		watch := rbac.ToWatch(k)
		write := rbac.May(k, rbac.Create, rbac.Patch).Named(watch.Names...)
		if watch.Group == rbacv1.GroupName {
			watch, write = watch.IfGranted(), write.IfGranted()
		}
		rights = append(rights, watch, write)
	}
	return rights
}

func installedObjects(snap *snapshot) []kind.Object {
	policies := member.Policy.Source()
	return append(orphanPolicyObjects(snap), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: editorRoleName, Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-edit": "true"}},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{policies.Group}, Resources: []string{policies.Resource.Resource}, Verbs: editorVerbs}},
	})
}

// install keeps federation's own objects on the hub, once there is a member.
func (c *controller) install(ctx context.Context) error {
	snap := c.snapshot.Load()
	if len(snap.members) == 0 || len(snap.kinds) == 0 {
		return nil
	}
	wake := func() { c.env.Wake(installKey) }
	for _, k := range installedKinds[len(c.installed):] {
		c.installed = append(c.installed, loop.Start(c.env.Cluster, k, func(loop.Change[*kinds.Object]) { wake() }, wake))
	}
	var failures []error
	for i, want := range installedObjects(snap) {
		if c.installed[i].Err() != nil {
			continue
		}
		have, _ := c.installed[i].Get("", want.GetName())
		err := c.installOne(ctx, installedKinds[i], have, want)
		subject := installedKinds[i].Source().Kind + " " + want.GetName()
		c.env.Degrade(subject, err)
		if err != nil {
			failures = append(failures, fmt.Errorf("install the %s: %w", subject, err))
		}
	}
	return errors.Join(failures...)
}

// installOne applies want, unless have, which may be nil, contains it.
func (c *controller) installOne(ctx context.Context, k kind.Whole[*kinds.Object], have *kinds.Object, want kind.Object) error {
	want.GetObjectKind().SetGroupVersionKind(k.Source().GroupVersionKind())
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(want)
	if err != nil {
		return err
	}
	delete(fields, "status")
	if have != nil && kinds.Contains(have.Object, fields) {
		return nil
	}
	config, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	_, err = client.For(c.env.Client, k).Apply(ctx, &kinds.Object{Object: fields}, fieldManager, config)
	return err
}
