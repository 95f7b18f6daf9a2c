package nodes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// These are how Kubernetes' end-to-end specs ask for a pod that never starts, and for one that ends at once.
var (
	missingImage = regexp.MustCompile(`:(non-?existent|404)$`)
	exitCommand  = regexp.MustCompile(`^(?:/bin/)?sh -c exit (\d{1,3})$`)
)

// fate returns the state that a pod reaches, and its exit code should it fail. Annotations come before the spec.
func fate(pod *corev1.Pod) (state string, exit int32) {
	if state := pod.Annotations[stateAnnotation]; state != "" {
		return state, exitCode(pod)
	}
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return missingImage.MatchString(c.Image) }) {
		return "pending", 0
	}
	if len(pod.Spec.Containers) != 1 || pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		return "ready", 0
	}
	only := pod.Spec.Containers[0]
	match := exitCommand.FindStringSubmatch(strings.Join(slices.Concat(only.Command, only.Args), " "))
	if match == nil {
		return "ready", 0
	}
	if code, _ := strconv.ParseInt(match[1], 10, 32); code != 0 {
		return "failed", int32(code)
	}
	return "succeeded", 0
}
