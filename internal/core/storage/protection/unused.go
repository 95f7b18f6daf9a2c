package protection

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

// hasUnusedCondition reports whether the cluster's release has the condition Unused. An older server would store
// it too, but after a hand-back nothing would keep it up to date, and people rely on it when they delete claims.
func hasUnusedCondition(config *rest.Config) (bool, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false, err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return false, fmt.Errorf("read the API server's version: %w", err)
	}
	release, err := version.ParseGeneric(info.GitVersion)
	return err == nil && release.AtLeast(version.MajorMinor(1, 37)), err
}

func (c *claimController) reportUse(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase != corev1.ClaimBound {
		return nil
	}
	want := corev1.PersistentVolumeClaimCondition{
		Type: corev1.PersistentVolumeClaimUnused, LastTransitionTime: metav1.Now(),
		Status: corev1.ConditionTrue, Reason: "NoPodsUsingPVC", Message: "No unfinished pod has this claim as a volume",
	}
	if slices.ContainsFunc(podclaims.Mounting(c.pods, claim), func(pod *corev1.Pod) bool { return !kit.PodFinished(pod) }) {
		want.Status = corev1.ConditionFalse
		want.Reason = "PodUsingPVC"
		want.Message = "An unfinished pod has this claim as a volume"
	}
	claim = claim.DeepCopy()
	if !reconcile.TransitionCondition(&claim.Status.Conditions, want) {
		return nil
	}
	if _, err := c.finalizer.api.UpdateStatus(ctx, claim); err != nil {
		return fmt.Errorf("set the condition Unused: %w", err)
	}
	return nil
}
