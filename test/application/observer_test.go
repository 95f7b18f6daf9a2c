//go:build extended

package application

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/flyball-io/flyball/test/testbed"
)

// part is one of the chart's objects.
type part struct{ apiVersion, resource, name string }

func (p part) String() string { return p.resource + "/" + p.name }

func (p part) gvr() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(p.apiVersion, "").GroupVersion().WithResource(p.resource)
}

func (p part) get(ctx context.Context, bed *testbed.Bed) (*unstructured.Unstructured, error) {
	return bed.Dynamic.Resource(p.gvr()).Namespace(Namespace).Get(ctx, p.name, metav1.GetOptions{})
}

var (
	tiers   = []part{{"apps/v1", "deployments", "front"}, {"apps/v1", "deployments", "back"}, {"apps/v1", "statefulsets", "db"}}
	claims  = []part{{"v1", "persistentvolumeclaims", "data-db-0"}, {"v1", "persistentvolumeclaims", "data-db-1"}}
	catalog = part{"shop.example.com/v1", "catalogs", "fruit"}
	cronJob = part{"batch/v1", "cronjobs", "report"}
	// needs are what the tiers' pods use, and what fronts or guards them.
	needs = []part{
		{"v1", "secrets", "password"}, {"v1", "configmaps", "scripts"}, {"v1", "serviceaccounts", "shop"},
		{"v1", "services", "front"}, {"v1", "services", "back"}, {"v1", "services", "db"},
		{"rbac.authorization.k8s.io/v1", "roles", "shop"}, {"rbac.authorization.k8s.io/v1", "rolebindings", "shop"},
		{"networking.k8s.io/v1", "networkpolicies", "back"}, {"policy/v1", "poddisruptionbudgets", "front"}, catalog,
	}
)

// observer checks what must hold throughout. A watch tells it of each change, and it then reads the clusters, so a watch
// that lags raises no false alarm.
type observer struct {
	t       *testing.T
	ctx     context.Context
	hub     Hub
	members map[string]*testbed.Bed
	// factories are stopped with the observer.
	factories []dynamicinformer.DynamicSharedInformerFactory
}

// observe starts an observer, which runs until stop is called.
func observe(t *testing.T, hub Hub, members map[string]*testbed.Bed) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	o := &observer{t: t, ctx: ctx, hub: hub, members: members}
	stop = sync.OnceFunc(func() {
		cancel()
		for _, f := range o.factories {
			f.Shutdown()
		}
	})
	t.Cleanup(stop)
	o.follow(hub.Bed, []part{{"v1", "services", "front"}}, func(part, bool) error { return o.isPublished() })
	for name, m := range members {
		o.follow(m, slices.Concat(tiers, claims, needs), func(p part, deleted bool) error {
			switch {
			case slices.Contains(tiers, p):
				return o.isWholeSomewhere()
			case deleted && slices.Contains(claims, p):
				return fmt.Errorf("%s has lost a claim", name)
			case deleted:
				return o.hasNoPods(name)
			}
			return nil
		})
	}
	return stop
}

// follow runs the check after each change to one of the parts.
func (o *observer) follow(bed *testbed.Bed, parts []part, check func(p part, deleted bool) error) {
	factory := dynamicinformer.NewFilteredDynamicSharedInformerFactory(bed.Dynamic, 0, Namespace, nil)
	o.factories = append(o.factories, factory)
	for _, p := range parts {
		changed := func(obj any, deleted bool) {
			if name, _ := cache.DeletionHandlingObjectToName(obj); name.Name != p.name {
				return
			}
			if err := check(p, deleted); err != nil && o.ctx.Err() == nil {
				o.t.Errorf("%s, after a change to %s: %v", time.Now().Format(time.TimeOnly), p, err)
			}
		}
		_, err := factory.ForResource(p.gvr()).Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			UpdateFunc: func(_, obj any) { changed(obj, false) },
			DeleteFunc: func(obj any) { changed(obj, true) },
		})
		testbed.Must(o.t, err)
	}
	factory.Start(o.ctx.Done())
	factory.WaitForCacheSync(o.ctx.Done())
}

func (o *observer) isPublished() error {
	addresses, err := o.hub.Addresses(o.ctx)
	if err == nil && len(addresses) == 0 {
		return errors.New("the front end has no address")
	}
	return err
}

// isWholeSomewhere demands a member with an available pod of each tier, since a pod reaches only those of its own member.
// It looks twice, in case the application has moved to a member that it had just read.
func (o *observer) isWholeSomewhere() error {
	for range 2 {
		for _, m := range o.members {
			if !slices.ContainsFunc(tiers, func(tier part) bool { return !o.isAvailable(m, tier) }) {
				return nil
			}
		}
	}
	return errors.New("no member has all tiers available")
}

func (o *observer) isAvailable(m *testbed.Bed, tier part) bool {
	obj, err := tier.get(o.ctx, m)
	if err != nil {
		return false
	}
	available, _, _ := unstructured.NestedInt64(obj.Object, "status", "availableReplicas")
	return available > 0
}

func (o *observer) hasNoPods(member string) error {
	pods, err := o.members[member].Client.CoreV1().Pods(Namespace).List(o.ctx, metav1.ListOptions{LabelSelector: "tier"})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }); i >= 0 {
		return fmt.Errorf("it is gone from %s, where the pod %s is running", member, pods.Items[i].Name)
	}
	return nil
}
