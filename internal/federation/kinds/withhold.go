package kinds

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// HubOnly reports whether the object is one that every cluster makes for itself.
func (k Kind) HubOnly(obj *Object) bool {
	if obj.GetLabels()["kubernetes.io/bootstrapping"] != "" {
		return true
	}
	return k.hubOnly != nil && k.hubOnly(obj)
}

func named(name string) func(*Object) bool {
	return func(obj *Object) bool { return obj.GetName() == name }
}

func prefixed(prefix string) func(*Object) bool {
	return func(obj *Object) bool { return strings.HasPrefix(obj.GetName(), prefix) }
}

func labelled(key string) func(*Object) bool {
	return func(obj *Object) bool { return obj.GetLabels()[key] != "" }
}

func isAPIService(obj *Object) bool {
	return obj.GetNamespace() == metav1.NamespaceDefault && obj.GetName() == "kubernetes"
}

// HubOnlyNamespace reports whether a namespace and its contents stay on the hub.
type HubOnlyNamespace func(name string) bool

// Withheld says why an object is not copied, though its kind and its namespace are. The zero value withholds nothing.
type Withheld struct {
	Why string
	// Expected means that nobody would look for the object in a member, unless they had labelled it.
	Expected bool
}

// Withheld says whether the object belongs to the hub's own users or tools. Any copies that it has are then to go.
func (k Kind) Withheld(obj *Object, hubOnly HubOnlyNamespace) Withheld {
	if k.withhold == nil {
		return Withheld{}
	}
	return k.withhold(obj, hubOnly)
}

// ownLabel reports whether the object itself asks to be federated, and not only its namespace or its hub.
func ownLabel(obj *Object) bool { return v1alpha1.OptsIn(obj) }

// needsLabel ends the reason for withholding an object that its own label would send.
const needsLabel = "; only the label " + v1alpha1.FederateLabel + "=true on itself sends it to the members"
