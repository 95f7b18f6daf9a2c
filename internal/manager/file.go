package manager

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/document"
)

// FileType is the apiVersion and kind of a config file.
var FileType = metav1.TypeMeta{APIVersion: "flyball.io/v1alpha1", Kind: "Config"}

// Load reads and checks a config file.
func Load(path string) (*Config, error) {
	c := &Config{}
	if err := document.Load(path, c); err != nil {
		return nil, err
	}
	if c.TypeMeta != FileType {
		return nil, fmt.Errorf("%s: apiVersion must be %s and kind %s", path, FileType.APIVersion, FileType.Kind)
	}
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Validate checks every slice, not only the one that is about to run.
func (c *Config) Validate() error {
	if d := c.LeaseDuration.Duration; d != 0 && d < time.Second {
		return errors.New("leaseDuration must be at least 1s")
	}
	seen := map[string]bool{}
	for _, s := range c.Slices {
		if seen[s.Name] {
			return fmt.Errorf("two slices are named %q", s.Name)
		}
		seen[s.Name] = true
		if _, err := c.Slice(s.Name); err != nil {
			return err
		}
		if s.Replicas < 0 {
			return fmt.Errorf("slice %s: replicas must not be negative", s.Name)
		}
		if err := config.ValidateMounts(s.Mounts); err != nil {
			return fmt.Errorf("slice %s: %w", s.Name, err)
		}
	}
	return nil
}
