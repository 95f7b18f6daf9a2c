// Package podindex holds indexes of pods that several controllers use, so that the cache keeps each once.
package podindex

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
)

// ByNode files pods under the name of their Node, which is empty until they are scheduled.
var ByNode = &cache.Index[*corev1.Pod]{Values: func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }}
