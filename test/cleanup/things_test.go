package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/kit"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	configMaps   = kind.ConfigMap.Source().Resource
	secrets      = kind.Secret.Source().Resource
	clusterRoles = kind.ClusterRole.Source().Resource
	namespaces   = kind.Namespace.Source().Resource
)

const (
	// hold is a finalizer that only the test removes.
	hold = "example.com/hold"
	// while is how long something that must not happen is given to happen.
	while = 500 * time.Millisecond
)

// thing is an object of any kind, of which only the metadata matters.
type thing struct {
	*unstructured.Unstructured
	t   *testing.T
	api dynamic.ResourceInterface
}

// place makes things in one namespace.
type place struct {
	t   *testing.T
	bed *testbed.Bed
	ns  string
}

func newPlace(t *testing.T, bed *testbed.Bed) place { return place{t, bed, bed.Namespace(t)} }

type option func(*unstructured.Unstructured)

func ownedBy(refs ...metav1.OwnerReference) option {
	return func(obj *unstructured.Unstructured) { obj.SetOwnerReferences(refs) }
}

func finalizers(names ...string) option {
	return func(obj *unstructured.Unstructured) { obj.SetFinalizers(names) }
}

func (p place) try(r kind.Resource, name string, options ...option) (thing, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(r.GroupVersionKind())
	if obj.SetName(p.ns + "-" + name); r.Namespaced {
		obj.SetName(name)
		obj.SetNamespace(p.ns)
	}
	for _, o := range options {
		o(obj)
	}
	api := p.bed.Dynamic.Resource(r.GroupVersionResource).Namespace(obj.GetNamespace())
	obj, err := api.Create(p.t.Context(), obj, metav1.CreateOptions{})
	return thing{obj, p.t, api}, err
}

func (p place) make(r kind.Resource, name string, options ...option) thing {
	p.t.Helper()
	made, err := p.try(r, name, options...)
	testbed.Must(p.t, err)
	return made
}

func (p place) many(n int, r kind.Resource, prefix string, options ...option) []thing {
	p.t.Helper()
	const lanes = 8
	made := make([]thing, n)
	_, err := kit.Each(lanes, func(lane int) (err error) {
		for i := lane; i < n && err == nil; i += lanes {
			made[i], err = p.try(r, fmt.Sprint(prefix, i), options...)
		}
		return err
	})
	testbed.Must(p.t, err)
	return made
}

func (p place) namespace() thing {
	p.t.Helper()
	api := p.bed.Dynamic.Resource(namespaces.GroupVersionResource)
	obj, err := api.Get(p.t.Context(), p.ns, metav1.GetOptions{})
	testbed.Must(p.t, err)
	return thing{obj, p.t, api}
}

func (x thing) ref() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: x.GetAPIVersion(), Kind: x.GetKind(), Name: x.GetName(), UID: x.GetUID()}
}

func (x thing) blockingRef() metav1.OwnerReference {
	ref := x.ref()
	ref.BlockOwnerDeletion = new(true)
	return ref
}

func (x thing) delete(policy metav1.DeletionPropagation) {
	x.t.Helper()
	testbed.Must(x.t, x.api.Delete(x.t.Context(), x.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (x thing) set(field string, value any) {
	x.t.Helper()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{field: value}})
	testbed.Must(x.t, err)
	_, err = x.api.Patch(x.t.Context(), x.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	testbed.Must(x.t, err)
}

// is checks that the object exists, and whether it is terminating.
func (x thing) is(terminating bool, more ...func(*unstructured.Unstructured) error) error {
	obj, err := x.api.Get(x.t.Context(), x.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	err = testbed.Equal(x.GetName()+" is terminating", obj.GetDeletionTimestamp() != nil, terminating)
	for _, check := range more {
		err = cmp.Or(err, check(obj))
	}
	return err
}

func (x thing) awaitOwners(names ...string) {
	x.t.Helper()
	testbed.Eventually(x.t, func() error {
		return x.is(false, func(obj *unstructured.Unstructured) error {
			var got []string
			for _, ref := range obj.GetOwnerReferences() {
				got = append(got, ref.Name)
			}
			return testbed.Equal("owners of "+x.GetName(), strings.Join(got, ","), strings.Join(names, ","))
		})
	})
}

func (x thing) awaitTerminating() {
	x.t.Helper()
	testbed.Eventually(x.t, func() error { return x.is(true) })
}

func awaitGone(things ...thing) {
	for _, x := range things {
		x.t.Helper()
		testbed.Eventually(x.t, func() error {
			obj, err := x.api.Get(x.t.Context(), x.GetName(), metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			}
			return cmp.Or(err, fmt.Errorf("%s is still there: %v", x.GetName(), obj))
		})
	}
}

// stay checks for a while that the living are not deleted and that the terminating do not go.
func stay(t *testing.T, living []thing, terminating ...thing) {
	t.Helper()
	testbed.Consistently(t, while, func() (err error) {
		for i, x := range slices.Concat(living, terminating) {
			err = cmp.Or(err, x.is(i >= len(living)))
		}
		return err
	})
}

// installCRD serves widgets of the group, stored at v1 and preferred at v2, until the test ends.
func installCRD(t *testing.T, bed *testbed.Bed, group string) (widgets kind.Resource, crd thing) {
	t.Helper()
	applied := bed.Apply(t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
`, group))
	widgets = kind.Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, Kind: "Widget", Namespaced: true}
	crd = thing{applied[0], t, bed.Dynamic.Resource(kind.CustomResourceDefinition.Source().GroupVersionResource)}
	testbed.Eventually(t, func() error {
		_, err := bed.Dynamic.Resource(widgets.GroupVersionResource).List(t.Context(), metav1.ListOptions{})
		return cmp.Or(err, testbed.Equal("discovered", bed.Discover(t).Serves(widgets), true))
	})
	t.Cleanup(func() {
		ctx := context.Background()
		_, _ = crd.api.Patch(ctx, crd.GetName(), types.MergePatchType, []byte(noWebhook), metav1.PatchOptions{})
		removeAPI(t, bed, crd, group)
	})
	return widgets, crd
}

// removeAPI deletes a CRD or an APIService, if it is there, and waits until discovery has forgotten its group.
func removeAPI(t *testing.T, bed *testbed.Bed, x thing, group string) {
	t.Helper()
	if err := x.api.Delete(context.Background(), x.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		testbed.Must(t, err)
	}
	testbed.Eventually(t, func() error {
		groups, err := bed.Client.Discovery().ServerGroups()
		if err != nil {
			return err
		}
		return testbed.Equal(group+" is served", slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == group }), false)
	})
}

const noWebhook = `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`

// killWebhook converts the CRD's versions through a loopback port that nothing listens on.
func killWebhook(t *testing.T, bed *testbed.Bed, widgets kind.Resource, crd thing) {
	t.Helper()
	patch := fmt.Sprintf(`{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://%s/"}}}}}`, testbed.FreeAddress(t))
	_, err := crd.api.Patch(t.Context(), crd.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testbed.Must(t, err)
	widgets.Version = "v2"
	testbed.Eventually(t, func() error {
		_, err := bed.Dynamic.Resource(widgets.GroupVersionResource).List(t.Context(), metav1.ListOptions{Limit: 500})
		return testbed.Equal("the list fails in conversion", err != nil && strings.Contains(err.Error(), "conversion webhook"), true)
	})
}

// breakDiscovery registers an API whose Service does not exist, until mend is called or the test ends.
func breakDiscovery(t *testing.T, bed *testbed.Bed, group string) (mend func()) {
	t.Helper()
	applied := bed.Apply(t, "", fmt.Sprintf(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.%[1]s}
spec: {group: %[1]s, version: v1, groupPriorityMinimum: 100, versionPriority: 10, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}
`, group))
	mend = func() {
		removeAPI(t, bed, thing{applied[0], t, bed.Dynamic.Resource(kind.APIService.Source().GroupVersionResource)}, group)
	}
	t.Cleanup(mend)
	testbed.Eventually(t, func() error { return testbed.Equal("failed groups", len(bed.Discover(t).Failed), 1) })
	return mend
}
