package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/claim"
)

// ValidateSettings checks all that is not in a slice, but for the names of controllers, which only the catalog knows.
func (c *Config) ValidateSettings() error {
	return cmp.Or(
		c.validateProcess(),
		under("client", c.Client.validate()),
		under("federation", c.Federation.validate()),
		c.Batch.Autoscaler().Validate(),
		c.Network.Slices().Validate(),
		c.Network.Mirroring().Validate(),
		under("nodes", c.Nodes.validate()),
		c.Identity.validate(),
		under("openShift", c.OpenShift.validate()),
		c.validateCloud(),
	)
}

// under puts the key in front of an error.
func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}

// longestSliceName leaves room for the prefix in the names of a slice's objects.
const longestSliceName = 40

// Validate checks the slice, but for the names of controllers.
func (s SliceConfig) Validate() error {
	switch {
	case len(validation.IsDNS1123Label(s.Name)) > 0 || len(s.Name) > longestSliceName:
		return fmt.Errorf("its name must be at most %d lower-case letters, digits and inner hyphens", longestSliceName)
	case s.Shards < 0 || s.Shards > claim.MaxShards:
		return fmt.Errorf("shards must be between 1 and %d", claim.MaxShards)
	case s.Replicas < 0:
		return errors.New("replicas must not be negative")
	}
	for i, incumbent := range s.Incumbents {
		if err := incumbent.validate(); err != nil {
			return fmt.Errorf("incumbents[%d]: %w", i, err)
		}
	}
	return ValidateMounts(s.Mounts)
}

// ParseFlags takes arguments that are all flags. It passes over empty ones, which templates leave behind.
func ParseFlags(fs *pflag.FlagSet, args []string) error {
	fs.SetOutput(io.Discard)
	if err := fs.Parse(args); err != nil {
		return err
	}
	for _, arg := range fs.Args() {
		if arg != "" {
			return fmt.Errorf("unexpected argument %q", arg)
		}
	}
	return nil
}
