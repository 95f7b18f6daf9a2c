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

// rivalLease shows who runs the hub's own workloads. A flyball that holds it has rivalIsFlyball before its name.
const rivalLease, rivalIsFlyball = "kube-controller-manager", "flyball_"

// hubOnly reports whether the object must never leave the hub.
func (p *pass) hubOnly() bool {
	if p.kind.name == kinds.Namespaces {
		return p.HubOnly(p.key.Name) || p.key.Name == metav1.NamespaceDefault
	}
	return p.HubOnly(p.key.Namespace) || p.kind.HubOnly(p.obj)
}

// federatedInItself reports whether the object is to be federated even if no workload needs it.
func (p *pass) federatedInItself() bool {
	if p.kind.follower || !p.Dedicated {
		return !p.kind.follower && v1alpha1.OptsIn(p.obj)
	}
	// The copy of a federated owner makes its own children.
	if owner := metav1.GetControllerOf(p.obj); owner != nil {
		ownerKind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		for _, k := range p.world.kinds {
			if !k.follower && k.resource.GroupVersionKind().GroupKind() == ownerKind {
				return false
			}
		}
	}
	return true
}

// refusal says why an object that asks to be federated is not, or is "".
func (p *pass) refusal(ctx context.Context) (string, error) {
	if p.kind.Division == kinds.Parts && !held(p.obj) && kinds.Ending(p.obj) != "" {
		return "the Job has already ended", nil
	}
	if p.Dedicated {
		return "", nil
	}
	if p.kind.resource.Namespaced {
		if ns, ok := p.namespaces.Get("", p.key.Namespace); !ok || ns.GetLabels()[v1alpha1.FederateLabel] != "true" {
			return fmt.Sprintf("the namespace is not enabled; an administrator can run `kubectl label namespace %s %s=true`", p.key.Namespace, v1alpha1.FederateLabel), nil
		}
	}
	if held(p.obj) || !p.kind.Workload() {
		return "", nil
	}
	if rival, err := p.rival(ctx); rival != "" || err != nil {
		p.wakeAfter(30 * time.Second)
		return "another controller manager runs the hub's workloads and would run this one too; let flyball run them, or use a dedicated hub", err
	}
	if p.kind.Started(p.obj) && kinds.Condition(kinds.Status(p.obj), kinds.Federated) == nil {
		return fmt.Sprintf("it has pods on the hub, which would be left running; remove the label %s, then scale it to 0 or create it anew", v1alpha1.FederateLabel), nil
	}
	return "", nil
}

// rival returns the holder of kube-controller-manager's Lease, if that is alive, is not flyball and would run the object.
func (p *pass) rival(ctx context.Context) (string, error) {
	if manager := kinds.Text(p.obj, "spec", "managedBy"); manager != "" && manager != batchv1.JobControllerName {
		return "", nil
	}
	lease, err := client.For(p.env.Client, kind.Lease).Get(ctx, metav1.NamespaceSystem, rivalLease)
	if err != nil {
		return "", client.IgnoreGone(err)
	}
	holder, lasts := ptr.Deref(lease.Spec.HolderIdentity, ""), time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second
	if strings.HasPrefix(holder, rivalIsFlyball) || lease.Spec.RenewTime == nil || p.now.Sub(lease.Spec.RenewTime.Time) > lasts {
		return "", nil
	}
	return holder, nil
}
