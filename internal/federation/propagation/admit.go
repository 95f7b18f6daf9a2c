package propagation

import (
	"context"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

const (
	// managerLease shows who runs the hub's own workloads.
	managerLease = "kube-controller-manager"
	// flyballHolderPrefix begins its holder's identity if that is flyball.
	flyballHolderPrefix = "flyball_"
)

// hubOnly reports whether the object must never leave the hub.
func (s *hubSync) hubOnly() bool {
	if s.kind.name == kinds.Namespaces {
		return s.HubOnly(s.key.Name) || s.key.Name == metav1.NamespaceDefault
	}
	return s.HubOnly(s.key.Namespace) || s.kind.HubOnly(s.obj)
}

// federatedInItself reports whether the object is to be federated even if no workload needs it.
func (s *hubSync) federatedInItself() bool {
	if s.kind.dependencyOnly {
		return false
	}
	if s.isRun() {
		return true
	}
	if !s.Dedicated {
		takesAll := s.kind.name == kinds.Namespaces && v1alpha1.TakesAll(s.obj)
		return v1alpha1.OptsIn(s.obj) || takesAll || s.implied()
	}
	if v1alpha1.OptsOut(s.obj) && s.mayOptOut() {
		return false
	}
	// The copy of a federated owner makes its own children.
	if owner := metav1.GetControllerOf(s.obj); owner != nil {
		ownerKind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		for _, k := range s.snapshot.kinds {
			if !k.dependencyOnly && k.resource.GroupVersionKind().GroupKind() == ownerKind {
				return false
			}
		}
	}
	return true
}

// mayOptOut reports whether an object of a dedicated hub can stay there. Nothing would replace a workload's copies.
func (s *hubSync) mayOptOut() bool {
	switch {
	case s.kind.name == kinds.Namespaces:
		s.warn(reasonRefused, "on a dedicated hub, the label %s=false has no effect on a Namespace; give it to the objects", v1alpha1.FederateLabel)
	case s.kind.Workload() && hasFinalizer(s.obj):
		s.warn(reasonRefused, "a dedicated hub cannot run it, so the label %s=false has no effect; delete it to remove the copies", v1alpha1.FederateLabel)
	default:
		return true
	}
	return false
}

// refusal says why an object that asks to be federated is not, or is "".
func (s *hubSync) refusal(ctx context.Context) (string, error) {
	if s.kind.Division == kinds.Parts && !hasFinalizer(s.obj) && kinds.Ending(s.obj) != "" {
		return "the Job has already ended", nil
	}
	if why := s.kindRefusal(); why != "" || s.Dedicated {
		return why, nil
	}
	if home := s.homeOf(s.kind, s.obj); home != "" && !v1alpha1.Enabled(s.namespace(home)) {
		return fmt.Sprintf("the namespace is not enabled; an administrator can run `kubectl label namespace %s %s=%s`", home, v1alpha1.FederateLabel, s.heldAs()), nil
	}
	if hasFinalizer(s.obj) || !s.kind.Contested() {
		return "", nil
	}
	if other, err := s.otherManagerWouldRun(ctx); other || err != nil {
		s.wakeAfter(30 * time.Second)
		return "another controller manager runs the hub's workloads and would run this one too; let flyball run them, or use a dedicated hub", err
	}
	if s.kind.startedOnHub(s.obj) {
		return fmt.Sprintf("it has pods on the hub, which would be left running; label it %s=false, then scale it to 0 or create it anew", v1alpha1.FederateLabel), nil
	}
	return "", nil
}

// otherManagerWouldRun reports whether a live controller manager that is not flyball would run the object on the hub.
func (s *hubSync) otherManagerWouldRun(ctx context.Context) (bool, error) {
	if manager := kinds.Text(s.obj, "spec", "managedBy"); manager != "" && manager != batchv1.JobControllerName {
		return false, nil
	}
	lease, err := client.For(s.env.Client, kind.Lease).Get(ctx, metav1.NamespaceSystem, managerLease)
	if err != nil {
		return false, client.IgnoreGone(err)
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	alive := lease.Spec.RenewTime != nil && s.now.Sub(lease.Spec.RenewTime.Time) <= duration
	return alive && holder != "" && !strings.HasPrefix(holder, flyballHolderPrefix), nil
}
