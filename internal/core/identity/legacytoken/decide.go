package legacytoken

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/identity/internal/tokensecret"
)

const (
	lastUsedLabel = "kubernetes.io/legacy-token-last-used"
	invalidLabel  = "kubernetes.io/legacy-token-invalid-since"

	day = 24 * time.Hour
)

// endOf returns the end of a date, since what the date records may have happened at any time in it.
func endOf(date string) (time.Time, bool) {
	start, err := time.Parse(time.DateOnly, date)
	return start.Add(day), err == nil
}

// generated reports whether an old control plane made the token. Such control planes listed each token on its account.
func generated(secret metav1.Object, account *corev1.ServiceAccount) bool {
	return tokensecret.IsFor(secret, account) &&
		slices.ContainsFunc(account.Secrets, func(ref corev1.ObjectReference) bool { return ref.Name == secret.GetName() })
}

// step is what next happens to a token that stays unused: it is invalidated, or else deleted.
type step struct {
	At     time.Time
	Delete bool
}

// next returns the token's next step. tracked is when the API server began to record uses. There is no step
// if the token's last use cannot be told.
func next(secret metav1.Object, tracked time.Time, period time.Duration) (step, bool) {
	lastActivity := []time.Time{tracked, secret.GetCreationTimestamp().Time}
	if date, used := secret.GetLabels()[lastUsedLabel]; used {
		end, ok := endOf(date)
		if !ok {
			return step{}, false
		}
		lastActivity = append(lastActivity, end)
	}
	end, invalid := endOf(secret.GetLabels()[invalidLabel])
	if invalid {
		lastActivity = append(lastActivity, end)
	}
	return step{At: slices.MaxFunc(lastActivity, time.Time.Compare).Add(period), Delete: invalid}, true
}
