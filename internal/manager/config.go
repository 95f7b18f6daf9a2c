// Package manager turns a Config into a running process.
package manager

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Config says which controllers run where, and how. It is the config file's content; each drop-in front
// end builds one from its flags. Zero values mean the defaults.
type Config struct {
	metav1.TypeMeta `json:",inline"`
	Slices          []SliceConfig `json:"slices"`
	// LeaseDuration is how long a process that falls silent keeps its claims.
	LeaseDuration metav1.Duration `json:"leaseDuration,omitzero"`
	// Unwanted names controllers of an incumbent's that the cluster is to do without. While any other is not run, flyball
	// leaves that program its Lease. It takes the terms of a slice's controllers, and counts for none that a slice chooses.
	Unwanted []string `json:"unwanted,omitempty"`
	Settings `json:",inline"`
}

// SliceConfig is a named set of controllers with its own process, account and role.
type SliceConfig struct {
	// Name is a DNS label, after which its account and roles are named.
	Name string `json:"name"`
	// Controllers are names, aliases, families or "*"; "-" before one leaves it out.
	Controllers []string `json:"controllers"`
	// Replicas is how many processes `flyball manifests` deploys.
	Replicas int32 `json:"replicas,omitempty"`
	// Mounts give those processes the files that their settings name.
	Mounts []config.Mount `json:"mounts,omitempty"`
	// Shards is into how many ranges the work of each controller is divided.
	Shards int `json:"shards,omitempty"`
	// Exclude names resources to leave alone.
	Exclude []string `json:"exclude,omitempty"`
	// BesideIncumbent names controllers that are switched off in the program that they replace.
	BesideIncumbent []string `json:"besideIncumbent,omitempty"`
}

// incumbent returns the Lease of the program whose work the controller does, if there is one.
func (c *Config) incumbent(controller loop.Controller) (claim.Incumbent, bool) {
	switch {
	case IsCloud(controller):
		return c.Cloud.incumbent(), true
	case controller.Family == loop.Core:
		return claim.Incumbent{Namespace: metav1.NamespaceSystem, Name: "kube-controller-manager", Timing: claim.IncumbentTiming}, true
	case controller.Family == loop.Composition:
		return claim.Incumbent{Namespace: cmp.Or(c.Composition.LeaseNamespace, "kro-system"), Name: "controller.kro.run", Timing: claim.IncumbentTiming}, true
	}
	return claim.Incumbent{}, false
}

// Slice resolves the named slice.
func (c *Config) Slice(name string) (loop.Slice, error) {
	var names []string
	for _, s := range c.Slices {
		if s.Name == name {
			slice, err := c.resolve(s)
			if err != nil {
				return loop.Slice{}, fmt.Errorf("slice %s: %w", name, err)
			}
			return slice, nil
		}
		names = append(names, s.Name)
	}
	return loop.Slice{}, suggest.Unknown("slice", name, names)
}

// longestSliceName leaves room for the prefix in the names of a slice's objects.
const longestSliceName = 40

func (c *Config) resolve(s SliceConfig) (loop.Slice, error) {
	if problems := validation.IsDNS1123Label(s.Name); len(problems) > 0 || len(s.Name) > longestSliceName {
		return loop.Slice{}, fmt.Errorf("its name must be at most %d lower-case letters, digits and inner hyphens", longestSliceName)
	}
	if s.Shards < 0 || s.Shards > claim.MaxShards {
		return loop.Slice{}, fmt.Errorf("shards must be between 1 and %d", claim.MaxShards)
	}
	if err := c.Federation.validate(); err != nil {
		return loop.Slice{}, fmt.Errorf("federation: %w", err)
	}
	if err := cmp.Or(c.Batch.autoscaler().Validate(), c.Network.slices().Validate(), c.Network.mirroring().Validate()); err != nil {
		return loop.Slice{}, err
	}
	if err := c.Nodes.validate(); err != nil {
		return loop.Slice{}, fmt.Errorf("nodes: %w", err)
	}
	if err := c.Identity.validate(); err != nil {
		return loop.Slice{}, err
	}
	catalog := c.Catalog()
	controllers, selectErr := Select(catalog, s.Controllers)
	beside, besideErr := Select(catalog, s.BesideIncumbent)
	exclude, excludeErr := discovery.ParseExclusions(s.Exclude)
	unwanted, unwantedErr := c.unwanted(catalog)
	if err := cmp.Or(selectErr, besideErr, excludeErr, unwantedErr, c.validateCloud(controllers)); err != nil {
		return loop.Slice{}, err
	}
	if len(controllers) == 0 {
		return loop.Slice{}, fmt.Errorf("%q chooses no controller; see `flyball controllers`", strings.Join(s.Controllers, ","))
	}
	slice := loop.Slice{
		Name: s.Name, Controllers: controllers, Shards: s.Shards, Exclude: exclude,
		Incumbents: map[string]claim.Incumbent{}, Duties: c.duties(catalog), Unwanted: unwanted, Remedies: remedies,
	}
	for _, controller := range controllers {
		incumbent, replaces := c.incumbent(controller)
		if replaces && !slices.ContainsFunc(beside, func(b loop.Controller) bool { return b.Name == controller.Name }) {
			slice.Incumbents[controller.Name] = incumbent
		}
	}
	return slice, nil
}
