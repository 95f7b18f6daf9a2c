//go:build extended

package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/test/faults/checker"
)

type resource struct {
	apiVersion, kind string
	clusterWide      bool
}

// surveyed are all that the scenarios and flyball make, apart from Events and the unsurveyed.
var surveyed = map[string]resource{
	"pods": {"v1", "Pod", false}, "configmaps": {"v1", "ConfigMap", false}, "services": {"v1", "Service", false}, "endpoints": {"v1", "Endpoints", false},
	"nodes": {"v1", "Node", true}, "persistentvolumes": {"v1", "PersistentVolume", true}, "persistentvolumeclaims": {"v1", "PersistentVolumeClaim", false},
	"deployments": {"apps/v1", "Deployment", false}, "replicasets": {"apps/v1", "ReplicaSet", false}, "statefulsets": {"apps/v1", "StatefulSet", false},
	"daemonsets": {"apps/v1", "DaemonSet", false}, "controllerrevisions": {"apps/v1", "ControllerRevision", false}, "jobs": {"batch/v1", "Job", false},
	"endpointslices": {"discovery.k8s.io/v1", "EndpointSlice", false}, "volumeattachments": {"storage.k8s.io/v1", "VolumeAttachment", true},
	"sites": {"kro.run/v1alpha1", "Site", false}, "certificatesigningrequests": {"certificates.k8s.io/v1", "CertificateSigningRequest", true},
}

// unsurveyed are no part of an end state. Runs share them, only users write them, or the audit log has no lists of them.
var unsurveyed = map[string]resource{
	"secrets": {"v1", "Secret", false}, "leases": {"coordination.k8s.io/v1", "Lease", false},
	"placementpolicies": {"flyball.io/v1alpha1", "PlacementPolicy", false}, "clusters": {"flyball.io/v1alpha1", "Cluster", true},
}

func resourceNamed(name string) resource { return cmp.Or(surveyed[name], unsurveyed[name]) }

func resourceOf(name string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(resourceNamed(name).apiVersion, "").GroupVersion().WithResource(name)
}

// An action may be repeated until it gives no error. A condition gives none once it holds.
type (
	action    func(context.Context, *run) error
	condition func(context.Context, *run) error
)

// api resolves a target such as "pods/web" or "member-1:pods/web".
func (r *run) api(target string) (api dynamic.ResourceInterface, of resource, name string) {
	cluster, rest, inMember := strings.Cut(target, ":")
	if !inMember {
		cluster, rest = checker.Hub, target
	}
	plural, name, _ := strings.Cut(r.expand(rest), "/")
	all := r.clusters[cluster].Dynamic.Resource(resourceOf(plural))
	of = resourceNamed(plural)
	if of.clusterWide {
		return all, of, name
	}
	return all.Namespace(r.name), of, name
}

func (r *run) expand(text string) string {
	for _, o := range r.created {
		text = strings.ReplaceAll(text, "UID("+o.target+")", string(o.uid))
	}
	return strings.NewReplacer("RUN", r.name, "TOLERATIONS", r.tolerations).Replace(text)
}

// created is an object that the run has made.
type created struct {
	target  string
	uid     types.UID
	deleted bool
}

// create takes the object's fields, and those of its metadata, as the inside of a YAML map.
func create(target, fields string, metadata ...string) action {
	return func(ctx context.Context, r *run) error {
		api, of, name := r.api(target)
		obj := &unstructured.Unstructured{}
		text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", of.apiVersion, of.kind, name, strings.Join(metadata, ", "), fields)
		if err := yaml.Unmarshal([]byte(r.expand(text)), &obj.Object); err != nil {
			return err
		}
		obj, err := api.Create(ctx, obj, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			obj, err = api.Get(ctx, name, metav1.GetOptions{})
		}
		if err == nil {
			r.created = append(slices.DeleteFunc(r.created, func(o created) bool { return o.target == target }), created{target: target, uid: obj.GetUID()})
		}
		return err
	}
}

func patch(target, fields string, subresource ...string) action {
	return func(ctx context.Context, r *run) error {
		api, _, name := r.api(target)
		data, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
		if err == nil {
			_, err = api.Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
		}
		return err
	}
}

// remove deletes, with no grace period, an object that the run has made. It does so once: a second
// delete could change the policy of the first.
func remove(target string, policy metav1.DeletionPropagation) action {
	return func(ctx context.Context, r *run) error {
		o := &r.created[slices.IndexFunc(r.created, func(o created) bool { return o.target == target })]
		if o.deleted {
			return nil
		}
		api, _, name := r.api(target)
		err := api.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy, GracePeriodSeconds: new(int64(0))})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		o.deleted = true
		return nil
	}
}

const absent = "<absent>"

// read fills in a JSONPath template.
func (r *run) read(ctx context.Context, target, template string) (string, error) {
	api, _, name := r.api(target)
	obj, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return absent, nil
	}
	path := jsonpath.New(target).AllowMissingKeys(true)
	if err := cmp.Or(err, path.Parse(template)); err != nil {
		return "", err
	}
	var out strings.Builder
	err = path.Execute(&out, obj.Object)
	return out.String(), err
}

func shows(target, template string, right func(r *run, got string) bool) condition {
	return func(ctx context.Context, r *run) error {
		got, err := r.read(ctx, target, template)
		if err == nil && !right(r, got) {
			return fmt.Errorf("%s of %s is still %q", template, target, got)
		}
		return err
	}
}

func is(target, template, want string) condition {
	return shows(target, template, func(r *run, got string) bool { return got == r.expand(want) })
}

func has(target, template string) condition {
	return shows(target, template, func(_ *run, got string) bool { return got != "" && got != absent })
}

func gone(target string) condition { return is(target, "{.metadata.name}", absent) }

// persist repeats a step until it gives no error, and returns its last error if ctx ends first.
func (r *run) persist(ctx context.Context, step func(context.Context, *run) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		// A request is never cut short, so that the run knows what it has made.
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
		err := step(request, r)
		cancel()
		if err == nil || !sleep(ctx, pause) {
			return err
		}
	}
}

func since(t time.Time) time.Duration { return time.Since(t).Round(100 * time.Millisecond) }

// sleep reports whether ctx has outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}
