package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/workload/internal/dependents"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/kit"
)

// Rights are what a Keeper needs, beside a watch of ControllerRevisions.
var Rights = rbac.May(kind.ControllerRevision, rbac.Create, rbac.Update, rbac.Patch, rbac.Delete)

// longestPrefix leaves room for the hash in a revision's name.
const longestPrefix = 223

// Keeper keeps the ControllerRevisions of one kind of workload.
type Keeper struct {
	format    Format
	revisions cache.View[*appsv1.ControllerRevision]
	api       client.Updater[*appsv1.ControllerRevision]
}

// NewKeeper returns a Keeper that writes in the format.
func NewKeeper(env *loop.Env, format Format) Keeper {
	return Keeper{format, loop.Cached(env, kind.ControllerRevision), client.Updating(env.Client, kind.ControllerRevision)}
}

// History is one workload's revisions.
type History struct {
	// Latest holds the workload's template. Older are the others, lowest number first.
	Latest *appsv1.ControllerRevision
	Older  []*appsv1.ControllerRevision
	// Collisions is the collision count for the workload's status.
	Collisions int32

	template *corev1.PodTemplateSpec
	data     []byte
}

// Holds reports whether the revision holds the workload's template, defaults apart.
func (h History) Holds(revision *appsv1.ControllerRevision) bool {
	return holds(revision, h.template, h.data)
}

// pickLatest moves a revision that holds the template from Older to Latest: the preferred revision, or else the highest.
func (h *History) pickLatest(preferred string) {
	slices.SortFunc(h.Older, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), kit.OlderFirst(a, b))
	})
	i := slices.IndexFunc(h.Older, func(r *appsv1.ControllerRevision) bool { return r.Name == preferred && h.Holds(r) })
	for j := len(h.Older) - 1; i < 0 && j >= 0; j-- {
		if h.Holds(h.Older[j]) {
			i = j
		}
	}
	if i >= 0 {
		h.Latest = h.Older[i]
		h.Older = slices.Delete(h.Older, i, i+1)
	}
}

// next is the lowest number that puts a revision above the older ones.
func (h History) next() int64 {
	if len(h.Older) == 0 {
		return 1
	}
	return h.Older[len(h.Older)-1].Revision + 1
}

// Sync claims the owner's revisions and sees to it that the highest holds the template. preferred is
// the revision that the owner's status names, if any. For an owner that is being deleted nothing is written.
func (k Keeper) Sync(ctx context.Context, owner dependents.Owner, template *corev1.PodTemplateSpec, preferred string, collisions *int32) (History, error) {
	data, err := k.format.Encode(template)
	if err != nil {
		return History{}, loop.Final(fmt.Errorf("encode the template: %w", err))
	}
	revisions, err := dependents.Adopter(owner, k.api.Objects).Claim(ctx, k.revisions.Claimable(owner, owner.Selector))
	if err != nil {
		return History{}, err
	}
	h := History{Older: revisions, Collisions: ptr.Deref(collisions, 0), template: template, data: data}
	h.pickLatest(preferred)
	deleting := owner.GetDeletionTimestamp() != nil
	if h.Latest != nil {
		if h.Latest.Revision < h.next() && !deleting {
			raised := *h.Latest
			raised.Revision = h.next()
			if _, err := k.api.Update(ctx, &raised); err != nil {
				return h, fmt.Errorf("renumber revision %s: %w", raised.Name, err)
			}
		}
		return h, nil
	}
	h.Latest = k.inherited(owner, h)
	if h.Latest != nil {
		return h, nil
	}
	h.Latest = k.draft(owner, h)
	for k.taken(h.Latest) {
		h.Collisions++
		h.Latest = k.draft(owner, h)
	}
	if deleting {
		return h, nil
	}
	if _, err := k.api.Create(ctx, h.Latest); err != nil {
		return h, fmt.Errorf("create revision %s: %w", h.Latest.Name, err)
	}
	loop.Log(ctx).Info("created revision", "name", h.Latest.Name, "number", h.Latest.Revision)
	return h, nil
}

// inherited finds the template among the revisions of an earlier workload of the owner's name. After
// `kubectl delete --cascade=orphan` the cache may not show them released yet, and a revision of another
// name would restart the pods that are about to be adopted.
func (k Keeper) inherited(owner dependents.Owner, h History) *appsv1.ControllerRevision {
	h.Older = kit.Filter(k.revisions.Select(owner.GetNamespace(), owner.Selector), func(r *appsv1.ControllerRevision) bool {
		key, ok := loop.OwnerKey(r, owner.Kind)
		ofSameName := ok && key.Name == owner.GetName()
		orphaned := metav1.GetControllerOfNoCopy(r) == nil
		return r.DeletionTimestamp == nil && (ofSameName || orphaned)
	})
	h.pickLatest("")
	return h.Latest
}

func (k Keeper) taken(revision *appsv1.ControllerRevision) bool {
	_, ok := k.revisions.Get(revision.Namespace, revision.Name)
	return ok
}

func (k Keeper) draft(owner dependents.Owner, h History) *appsv1.ControllerRevision {
	hash := Hash(h.data, h.Collisions)
	prefix := owner.GetName()
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			Name:            strings.TrimSuffix(prefix[:min(len(prefix), longestPrefix)], ".") + "-" + hash,
			Labels:          labels.Merge(h.template.Labels, labels.Set{k.format.HashLabel: hash}),
			Annotations:     maps.Clone(owner.GetAnnotations()),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.Kind.Source().GroupVersionKind())},
		},
		Data:     runtime.RawExtension{Raw: h.data},
		Revision: h.next(),
	}
}

// Delete removes revisions that the history limit leaves no room for.
func (k Keeper) Delete(ctx context.Context, revisions []*appsv1.ControllerRevision) error {
	for _, revision := range revisions {
		if revision.DeletionTimestamp != nil {
			continue
		}
		if err := k.api.Delete(ctx, revision); client.IgnoreGone(err) != nil {
			return fmt.Errorf("delete revision %s: %w", revision.Name, err)
		}
		loop.Log(ctx).Info("deleted revision past the history limit", "name", revision.Name)
	}
	return nil
}
