package parity

import (
	"regexp"
	"strings"
)

// matchedText gives, by reason, the part of a message that other programs match on, and that must therefore be
// Kubernetes' own. No other text of a message is compared.
var matchedText = map[string]*regexp.Regexp{
	// Dashboards and scripts read the names and numbers out of these Events.
	"SuccessfulCreate":  regexp.MustCompile(`^Created (pod:|job) .*`),
	"SuccessfulDelete":  regexp.MustCompile(`^Deleted pod: .*`),
	"FailedCreate":      regexp.MustCompile(`^Error creating: .*`),
	"SawCompletedJob":   regexp.MustCompile(`^Saw completed job: .*`),
	"ScalingReplicaSet": regexp.MustCompile(`^Scaled (up|down) replica set.*`),
	"FailedRescale":     regexp.MustCompile(`^New size: \d+; reason: `),
	"SuccessfulRescale": regexp.MustCompile(`^New size: \d+; reason: `),

	// Deployment tools wait for these, or explain a failure by them.
	"MinimumReplicasAvailable":   regexp.MustCompile(`.*`),
	"MinimumReplicasUnavailable": regexp.MustCompile(`.*`),
	"ReplicaSetUpdated":          regexp.MustCompile(`is progressing\.$`),
	"NewReplicaSetAvailable":     regexp.MustCompile(`has successfully progressed\.$`),
	"ProgressDeadlineExceeded":   regexp.MustCompile(`has timed out progressing\.$`),
	"BackoffLimitExceeded":       regexp.MustCompile(`.*`),
	"DeadlineExceeded":           regexp.MustCompile(`.*`),
	"PodFailurePolicy":           regexp.MustCompile(`.*`),
	"WaitForFirstConsumer":       regexp.MustCompile(`.*`),
	"FailedBinding":              regexp.MustCompile(`^no persistent volumes available.*`),

	// Tools that watch Nodes tell a silent kubelet by these.
	"NodeStatusUnknown":      regexp.MustCompile(`.*`),
	"NodeStatusNeverUpdated": regexp.MustCompile(`.*`),

	// Kubernetes' e2e tests expect these.
	"FailedAttachVolume":           regexp.MustCompile(`^AttachVolume\.Attach failed for volume`),
	"DeletionByDeviceTaintManager": regexp.MustCompile(`.*`),
}

// statusMessage matches the path of a message that has a reason beside it.
var statusMessage = regexp.MustCompile(`^status(\.conditions\[[^\]]*\])?\.message$`)

// cutMessage splits a line at the separator, which its message follows. It returns what comes before, and the part
// of the message that is compared, which may be empty.
func cutMessage(line, separator, reason string) (head, compared string) {
	head, message, _ := strings.Cut(line, separator)
	if pattern, listed := matchedText[reason]; listed {
		return head, pattern.FindString(message)
	}
	return head, ""
}
