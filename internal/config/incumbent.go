package config

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/claim"
)

// The names of the Leases that the replaced programs hold by default.
const (
	CoreLease        = "kube-controller-manager"
	CompositionLease = "controller.kro.run"
	CloudLease       = "cloud-controller-manager"
)

// Incumbent is the Lease of a program that a slice replaces.
type Incumbent struct {
	// Namespace is the Lease's namespace.
	Namespace string `json:"namespace"`
	// Name is the Lease's name.
	Name string `json:"name"`
	// CreateNamespace creates the Lease's namespace at start, if it is missing.
	CreateNamespace bool `json:"createNamespace,omitempty"`
	// Controllers chooses the slice's controllers that wait for the Lease.
	Controllers []string `json:"controllers"`
	// LeaseDuration is that program's setting; 15s.
	LeaseDuration metav1.Duration `json:"leaseDuration,omitzero"`
	// RenewDeadline is that program's setting; 10s.
	RenewDeadline metav1.Duration `json:"renewDeadline,omitzero"`
	// RetryPeriod is that program's setting; 2s.
	RetryPeriod metav1.Duration `json:"retryPeriod,omitzero"`
}

// NewIncumbent has the controllers wait for the Lease.
func NewIncumbent(lease claim.Incumbent, controllers []string) Incumbent {
	return Incumbent{
		Namespace: lease.Namespace, Name: lease.Name, Controllers: controllers,
		LeaseDuration: metav1.Duration{Duration: lease.Timing.Duration},
		RenewDeadline: metav1.Duration{Duration: lease.Timing.Deadline},
		RetryPeriod:   metav1.Duration{Duration: lease.Timing.Period},
	}
}

// Lease returns the Lease, with the defaults filled in.
func (in Incumbent) Lease() claim.Incumbent {
	usual := claim.IncumbentTiming
	return claim.Incumbent{Namespace: in.Namespace, Name: in.Name, Timing: claim.Timing{
		Duration: cmp.Or(in.LeaseDuration.Duration, usual.Duration),
		Deadline: cmp.Or(in.RenewDeadline.Duration, usual.Deadline),
		Period:   cmp.Or(in.RetryPeriod.Duration, usual.Period),
	}}
}

func (in Incumbent) validate() error {
	if len(validation.IsDNS1123Label(in.Namespace)) > 0 {
		return fmt.Errorf("%q cannot name a namespace", in.Namespace)
	}
	if len(validation.IsDNS1123Subdomain(in.Name)) > 0 {
		return fmt.Errorf("%q cannot name a Lease", in.Name)
	}
	return validateTiming(in.Lease().Timing)
}
