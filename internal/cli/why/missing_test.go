package why

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

func TestAnEmptyTokenSecretIsKnownByItsMetadata(t *testing.T) {
	for _, tt := range []struct {
		annotations map[string]string
		want        string
	}{
		{map[string]string{corev1.ServiceAccountNameKey: "a"}, "serviceaccount-token-controller"},
		{map[string]string{corev1.ServiceAccountNameKey: "a", corev1.ServiceAccountUIDKey: "1"}, ""},
		{nil, ""},
	} {
		secret, err := untyped(kind.Secret.Metadata().Source(), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: tt.annotations}})
		if got, _ := awaited(secret, diagnosis.Healthy); err != nil || got != tt.want {
			t.Errorf("with %v it waits for %q, want %q; %v", tt.annotations, got, tt.want, err)
		}
	}
}
