package kinds

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/composition/convention"
)

// Composition refuses a key under flyball.io/ that it does not know, and an instance can be federated.
func TestCompositionKnowsFederationsKeys(t *testing.T) {
	for _, key := range hubKeys {
		if !strings.HasPrefix(key, "flyball.io/") {
			continue
		}
		if err := (convention.Policy{}).CheckInstance(&metav1.ObjectMeta{Annotations: map[string]string{key: "x"}}); err != nil {
			t.Error(err)
		}
	}
}
