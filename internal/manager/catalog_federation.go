package manager

import (
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/dns"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/propagation"
)

func federationControllers(c *config.Config) []loop.Controller {
	s := c.Federation
	names := dns.Controller(s.DNS, s.DNS.Connect, net.DefaultResolver)
	names.Workers = s.Propagation().Workers[kinds.Services]
	return []loop.Controller{
		cluster.Controller(s.Probes()),
		propagation.Controller(s.Propagation()),
		names,
	}
}

// leaveToMembers makes the controllers that declare Skip ignore the federated objects, which the members run.
func leaveToMembers(c *config.Config, catalog []loop.Controller) {
	s := c.Federation.Propagation()
	federated := func(obj metav1.Object) bool {
		chosen := s.Dedicated || v1alpha1.Federated(obj)
		return chosen && !s.HubOnly(obj.GetNamespace())
	}
	for i := range catalog {
		if catalog[i].Skip.Kind != nil {
			catalog[i].Skip.If = federated
		}
	}
}
