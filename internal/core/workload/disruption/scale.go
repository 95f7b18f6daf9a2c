package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/kit"
)

// unwatchedPeriod is how often the scale of an owner that cannot be watched is read.
const unwatchedPeriod = 30 * time.Second

func scalable(api discovery.API) bool {
	return api.Namespaced && slices.Contains(api.Subresources, "scale")
}

// badOwnerError is a failure that only a change to a pod, its owner or the served kinds can mend. Each of those wakes the budget.
type badOwnerError string

func (e badOwnerError) Error() string { return string(e) }

func isBadOwner(err error) bool {
	_, ok := errors.AsType[badOwnerError](err)
	return ok
}

// scales remembers what owners' scale subresources said.
type scales map[types.UID]reading

type reading struct {
	specVersion string
	replicas    int32
}

// specVersion changes whenever the object's scale may have.
func specVersion(obj kind.Object) string {
	if obj.GetGeneration() == 0 {
		return obj.GetResourceVersion()
	}
	return strconv.FormatInt(obj.GetGeneration(), 10)
}

// ownerCounter counts the owners of one budget's pods, for one sync.
type ownerCounter struct {
	*controller
	key loop.Key
	// before has the readings of the last sync, and after those of this one. after is nil while all owners are built-in kinds.
	before, after scales
	watched       []kind.Resource
}

func (c *controller) newOwnerCounter(key loop.Key) *ownerCounter {
	return &ownerCounter{controller: c, key: key, before: c.scales.Get(key)}
}

// close lets go of what this sync has not needed.
func (s *ownerCounter) close() {
	if s.before == nil && s.after == nil {
		return
	}
	s.others.KeepOnly(s.key, s.watched...)
	if s.after == nil {
		s.scales.Delete(s.key)
	}
}

// total sums the scale of the pods' owners. Pods without one add nothing.
func (s *ownerCounter) total(ctx context.Context, pods []*corev1.Pod) (total int32, _ error) {
	// The first pod of each owner stands for it, so that an error names the same pod each time.
	first := map[types.UID]*corev1.Pod{}
	for _, pod := range pods {
		if uid := controllerOf(pod).UID; uid != "" && (first[uid] == nil || pod.Name < first[uid].Name) {
			first[uid] = pod
		}
	}
	counted := map[types.UID]bool{}
	for _, pod := range slices.SortedFunc(maps.Values(first), func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		owner, replicas := s.builtIn(pod)
		if owner == "" {
			asked, err := s.ask(ctx, pod)
			if err != nil {
				return 0, err
			}
			owner = controllerOf(pod).UID
			replicas = &asked
		}
		if !counted[owner] {
			counted[owner] = true
			total += ptr.Deref(replicas, 1)
		}
	}
	return total, nil
}

func groupKind(k kind.Any) schema.GroupKind { return k.Source().GroupVersionKind().GroupKind() }

// builtIn finds the pod's owner in the cache, or returns no UID. A Deployment stands for all its ReplicaSets.
func (c *controller) builtIn(pod *corev1.Pod) (owner types.UID, replicas *int32) {
	if rs, ok := kit.FindOwner(pod, groupKind(kind.ReplicaSet), c.replicaSets.Get); ok {
		if d, ok := kit.FindOwner(rs, groupKind(kind.Deployment), c.deployments.Get); ok {
			return d.UID, d.Spec.Replicas
		}
		return rs.UID, rs.Spec.Replicas
	}
	if set, ok := kit.FindOwner(pod, groupKind(kind.StatefulSet), c.statefulSets.Get); ok {
		return set.UID, set.Spec.Replicas
	}
	if rc, ok := kit.FindOwner(pod, groupKind(kind.ReplicationController), c.replicationControllers.Get); ok {
		return rc.UID, rc.Spec.Replicas
	}
	return "", nil
}

// ask reads the scale subresource of the pod's owner, unless the owner's watch shows that the last reading still holds.
func (s *ownerCounter) ask(ctx context.Context, pod *corev1.Pod) (int32, error) {
	if s.after == nil {
		// From here on a change to the served kinds wakes the budget.
		s.after = scales{}
		s.scales.Set(s.key, s.after)
	}
	ref := controllerOf(pod)
	api, err := s.resourceOf(ref)
	if err != nil {
		return 0, err
	}
	version := s.watchedVersion(api, pod.Namespace, ref)
	if last, ok := s.before[ref.UID]; ok && version != "" && last.specVersion == version {
		s.after[ref.UID] = last
		return last.replicas, nil
	}
	scale, err := client.For(s.env.Client, kind.Scale(api.Resource)).Get(ctx, pod.Namespace, ref.Name)
	switch {
	case apierrors.IsNotFound(err), err == nil && scale.UID != ref.UID:
		return 0, badOwnerError(fmt.Sprintf("the owner of pod %q does not exist", pod.Name))
	case err != nil:
		return 0, fmt.Errorf("read the scale of %s %s: %w", api.Resource, ref.Name, err)
	}
	s.after[ref.UID] = reading{version, scale.Spec.Replicas}
	return scale.Spec.Replicas, nil
}

func (s *ownerCounter) resourceOf(ref metav1.OwnerReference) (discovery.API, error) {
	api, served := s.env.Discovery.Latest().Kind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	switch {
	case !served:
		return api, badOwnerError(fmt.Sprintf("the cluster serves no kind %q in %q", ref.Kind, ref.APIVersion))
	case !scalable(api):
		return api, badOwnerError(fmt.Sprintf("%s have no scale subresource", api.Resource))
	case s.env.Exclude.Has(api.Resource):
		return api, badOwnerError(fmt.Sprintf("%s are excluded by flyball's configuration", api.Resource))
	}
	return api, nil
}

// watchedVersion returns the owner's specVersion, or "" if the watch cannot tell it.
func (s *ownerCounter) watchedVersion(api discovery.API, namespace string, ref metav1.OwnerReference) string {
	if api.Can("list", "watch") {
		s.watched = append(s.watched, api.Resource)
		if watch := s.watchOwners(s.key, api.Resource); watch.Err() == nil {
			if owner, ok := watch.Get(namespace, ref.Name); ok && owner.GetUID() == ref.UID {
				return specVersion(owner)
			}
			return ""
		}
	}
	s.env.WakeAfter(s.key, unwatchedPeriod)
	return ""
}
