// Package tokensecret names the Secrets that hold long-lived ServiceAccount tokens.
package tokensecret

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Kind is the token Secrets, and no other.
var Kind = kind.Secret.Only(kind.Scope{Fields: "type=" + string(corev1.SecretTypeServiceAccountToken)})

// AccountName returns the name of the account that the Secret is for.
func AccountName(secret metav1.Object) string {
	return secret.GetAnnotations()[corev1.ServiceAccountNameKey]
}

// IsFor reports whether the Secret is for this account, and not for an earlier one of its name.
func IsFor(secret metav1.Object, account *corev1.ServiceAccount) bool {
	uid := secret.GetAnnotations()[corev1.ServiceAccountUIDKey]
	return AccountName(secret) == account.Name && (uid == "" || uid == string(account.UID))
}
