// Package bootstraptoken names the Secrets by which nodes join.
package bootstraptoken

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cluster-bootstrap/token/api"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Kind is the bootstrap tokens, and no other Secret.
var Kind = kind.Secret.Only(kind.Scope{Namespace: metav1.NamespaceSystem, Fields: "type=" + string(api.SecretTypeBootstrapToken)})
