package kit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// AddTaints puts the taints on the node, each in place of any with the same key and effect. A taint that is
// there already with the same value keeps its TimeAdded, and costs no write. nodes is clientset.CoreV1().Nodes().
func AddTaints(ctx context.Context, nodes TypedClient[*corev1.Node], name string, taints ...corev1.Taint) error {
	return editTaints(ctx, nodes, name, func(held []corev1.Taint) []corev1.Taint {
		for _, taint := range taints {
			if i := slices.IndexFunc(held, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i < 0 {
				held = append(held, taint)
			} else if held[i].Value != taint.Value {
				held[i] = taint
			}
		}
		return held
	})
}

// RemoveTaints takes off the node any taint with the key and the effect of one of those given.
func RemoveTaints(ctx context.Context, nodes TypedClient[*corev1.Node], name string, taints ...corev1.Taint) error {
	return editTaints(ctx, nodes, name, func(held []corev1.Taint) []corev1.Taint {
		return slices.DeleteFunc(held, func(t corev1.Taint) bool {
			return slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return t.MatchTaint(&taint) })
		})
	})
}

// editTaints replaces the whole list, so its patch carries the version, and it starts again if another writer came first.
func editTaints(ctx context.Context, nodes TypedClient[*corev1.Node], name string, edit func([]corev1.Taint) []corev1.Taint) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		taints := edit(slices.Clone(node.Spec.Taints))
		if equality.Semantic.DeepEqual(taints, node.Spec.Taints) {
			return nil
		}
		patch, err := json.Marshal(map[string]map[string]any{"metadata": {"resourceVersion": node.ResourceVersion}, "spec": {"taints": taints}})
		if err == nil {
			_, err = nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("change the taints of node %s: %w", name, err)
	}
	return nil
}
