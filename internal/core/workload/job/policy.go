package job

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

var knownActions = []batchv1.PodFailurePolicyAction{
	batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionIgnore, batchv1.PodFailurePolicyActionCount,
}

// policyMatch is what the pod failure policy says of a pod. It is zero if no rule matches.
type policyMatch struct {
	action  batchv1.PodFailurePolicyAction
	message string
}

func matchPolicy(job *batchv1.Job, pod *corev1.Pod) policyMatch {
	if job.Spec.PodFailurePolicy == nil || pod.Status.Phase != corev1.PodFailed {
		return policyMatch{}
	}
	for i, r := range job.Spec.PodFailurePolicy.Rules {
		if evidence := match(r, pod); evidence != "" && slices.Contains(knownActions, r.Action) {
			// Programs that sit on top of Jobs read the rule's index out of this message.
			return policyMatch{r.Action, fmt.Sprintf("%s matching %s rule at index %d", evidence, r.Action, i)}
		}
	}
	return policyMatch{}
}

// match says what about the pod meets the rule, if anything does.
func match(r batchv1.PodFailurePolicyRule, pod *corev1.Pod) string {
	if codes := r.OnExitCodes; codes != nil {
		for _, status := range containerStatuses(pod) {
			exit := status.State.Terminated
			if exit == nil || exit.ExitCode == 0 || ptr.Deref(codes.ContainerName, status.Name) != status.Name {
				continue
			}
			if exitCodeMatches(codes, exit.ExitCode) {
				return fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d", status.Name, pod.Namespace, pod.Name, exit.ExitCode)
			}
		}
	}
	for _, c := range pod.Status.Conditions {
		if slices.Contains(r.OnPodConditions, batchv1.PodFailurePolicyOnPodConditionsPattern{Type: c.Type, Status: c.Status}) {
			return fmt.Sprintf("Pod %s/%s has condition %s", pod.Namespace, pod.Name, c.Type)
		}
	}
	return ""
}

func exitCodeMatches(codes *batchv1.PodFailurePolicyOnExitCodesRequirement, code int32) bool {
	switch codes.Operator {
	case batchv1.PodFailurePolicyOnExitCodesOpIn:
		return slices.Contains(codes.Values, code)
	case batchv1.PodFailurePolicyOnExitCodesOpNotIn:
		return !slices.Contains(codes.Values, code)
	}
	return false
}

// metSuccessRule returns the position of the first rule of the success policy that is met, or -1.
func metSuccessRule(job *batchv1.Job, completed indexes) int {
	if job.Spec.SuccessPolicy == nil {
		return -1
	}
	return slices.IndexFunc(job.Spec.SuccessPolicy.Rules, func(r batchv1.SuccessPolicyRule) bool {
		have := completed.count()
		need := 0
		if r.SucceededIndexes != nil {
			named := parseIndexes(*r.SucceededIndexes, completions(job))
			have = completed.shared(named)
			need = named.count()
		}
		need = int(ptr.Deref(r.SucceededCount, int32(need)))
		return need > 0 && have >= need
	})
}
