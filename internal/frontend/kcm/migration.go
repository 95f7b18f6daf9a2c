package kcm

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	cmconfig "k8s.io/controller-manager/config/v1alpha1"

	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// migration is a LeaderMigrationConfiguration. It lists controllers that are moving between this program
// and a cloud's, which run under a Lease that the two share.
type migration cmconfig.LeaderMigrationConfiguration

// migration lists nothing for the default configuration, whose controllers never run here.
func (o *options) migration() (m migration, _ error) {
	if !o.migrate || !o.election.LeaderElect || o.migrationFile == "" {
		return m, nil
	}
	switch err := document.Load(o.migrationFile, &m); {
	case err != nil:
		return m, err
	case m.Kind != "LeaderMigrationConfiguration":
		return m, errors.New("its kind must be LeaderMigrationConfiguration")
	case len(validation.IsDNS1123Subdomain(m.LeaderName)) > 0:
		return m, errors.New("leaderName must name a Lease")
	case m.ResourceLock != "" && m.ResourceLock != "leases":
		return m, errors.New("resourceLock must be leases")
	}
	return m, nil
}

// lists reports whether the controller is migrating and, if so, whether this program may run it.
func (m migration) lists(c loop.Controller) (listed, here bool) {
	for _, leader := range m.ControllerLeaders {
		if leader.Name == c.Name || slices.Contains(c.Aliases, leader.Name) {
			return true, leader.Component == name || leader.Component == "*"
		}
	}
	return false, false
}
