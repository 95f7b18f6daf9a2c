// Package jobstate reads a Job's conditions.
package jobstate

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// Holding returns the first true condition that has one of the types, or nil.
func Holding(job *batchv1.Job, types ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type) {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// Ending returns the Complete or Failed condition of a finished Job, and nil for any other.
func Ending(job *batchv1.Job) *batchv1.JobCondition {
	return Holding(job, batchv1.JobComplete, batchv1.JobFailed)
}
