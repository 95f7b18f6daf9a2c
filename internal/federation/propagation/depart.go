package propagation

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// departure is how a copy is to leave a member when nobody has deleted its original.
type departure struct {
	asked bool
	// unseen means that the watch shows no copy. If there is one after all, it has not been judged, and is left alone.
	unseen     bool
	deleteData bool
}

// How often the pods that hold a departure up are read: at first, and in the end.
const (
	shortestPodPoll = 500 * time.Millisecond
	longestPodPoll  = time.Minute
)

// depart deletes the copy once that harms no pod and no claim. It reports whether the copy and its pods are gone.
func (s memberSync) depart(ctx context.Context, a attempt) (gone bool, _ error) {
	obj, ours, err := s.read(ctx)
	switch {
	case err != nil:
		return false, err
	case obj != nil && !ours:
		return true, nil
	case obj != nil && obj.GetDeletionTimestamp() == nil:
		if free, err := s.mayDepart(ctx, obj, a); !free || err != nil {
			s.pollAgain(a)
			return false, err
		}
		s.update(func(d *delivery) { d.reduction = reduction{uid: obj.GetUID(), deleted: true} })
	}
	if obj != nil {
		if gone, err := s.remove(ctx); !gone || err != nil {
			return false, err
		}
	}
	if !s.kind.HasPods() {
		return true, nil
	}
	stopping, err := s.anyPod(ctx, func(pod *kinds.Object) bool { return kinds.MadeBy(s.kind.resource.Kind, s.key.Name, pod) })
	if stopping {
		s.pollAgain(a)
	}
	return !stopping && err == nil, err
}

func (s memberSync) pollAgain(a attempt) {
	s.env.Poll(memberKey(s.key, s.member.Name), min(max(time.Since(a.queued)/8, shortestPodPoll), longestPodPoll))
}

func (s memberSync) mayDepart(ctx context.Context, obj *kinds.Object, a attempt) (bool, error) {
	if a.desired.departure.unseen {
		return false, nil
	}
	if uses := kinds.UsedBy(obj); uses != nil && obj.GetNamespace() != "" {
		inUse, err := s.anyPod(ctx, uses)
		if inUse && !a.inUse {
			s.update(func(d *delivery) { d.inUse = d.desired == a.desired })
			s.env.Wake(s.key)
		}
		return !inUse, err
	}
	if a.desired.departure.deleteData || !kinds.MayOwnClaims(obj) {
		return true, nil
	}
	return s.freeClaims(ctx, obj)
}

// anyPod reports whether a pod of the namespace that has not ended passes the test. That may be terminating, or the member's own.
func (s memberSync) anyPod(ctx context.Context, test func(pod *kinds.Object) bool) (bool, error) {
	inNamespace := kind.Unstructured(kind.Pod.Source().Resource).Only(kind.Scope{Namespace: s.key.Namespace})
	pods, err := client.For(s.member.conn.Client, inNamespace).List(ctx)
	if err != nil {
		return false, fmt.Errorf("list the pods that may need the copy: %w", err)
	}
	return slices.ContainsFunc(pods, func(pod *kinds.Object) bool { return !kinds.PodEnded(pod) && test(pod) }), nil
}

// freeClaims takes the copy off the owners of any claim, so that no garbage collector deletes them with it. It reports
// whether that is done. A StatefulSet's controller would put it back until it has seen the policy Retain.
func (s memberSync) freeClaims(ctx context.Context, obj *kinds.Object) (bool, error) {
	if s.kind.name == kinds.StatefulSets {
		whenDeleted := []string{"spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"}
		if kinds.Text(obj, whenDeleted...) == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType) {
			_, err := s.api.As(fieldManager).Merge(ctx, obj, func(set *kinds.Object) {
				_ = unstructured.SetNestedField(set.Object, string(appsv1.RetainPersistentVolumeClaimRetentionPolicyType), whenDeleted...) // The path has just been read.
			})
			return false, err
		}
		if !s.kind.Pods(obj).Observed {
			return false, nil
		}
	}
	api := client.For(s.member.conn.Client, kind.PersistentVolumeClaim.Only(kind.Scope{Namespace: s.key.Namespace}))
	claims, err := api.List(ctx)
	if err != nil {
		return false, fmt.Errorf("list the claims that the copy may own: %w", err)
	}
	isCopy := func(owner metav1.OwnerReference) bool { return owner.UID == obj.GetUID() }
	for _, claim := range claims {
		if !slices.ContainsFunc(claim.OwnerReferences, isCopy) {
			continue
		}
		_, err := api.Edit(ctx, claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, isCopy)
		})
		if client.IgnoreGone(err) != nil {
			return false, fmt.Errorf("keep the claim %s: %w", claim.Name, err)
		}
		loop.Log(ctx).Info("kept a claim", "claim", claim.Name)
	}
	return true, nil
}
