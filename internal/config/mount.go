package config

import (
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// PodDirectory is where a pod of `flyball manifests` finds its config file.
const PodDirectory = "/etc/flyball"

// Mount shows the keys of a Secret or a ConfigMap in flyball's namespace as the files of a folder.
type Mount struct {
	// Secret names a Secret in flyball-system.
	Secret string `json:"secret,omitempty"`
	// ConfigMap names a ConfigMap there, in place of a Secret.
	ConfigMap string `json:"configMap,omitempty"`
	// Path is the folder in which its keys appear.
	Path string `json:"path"`
}

// ValidateMounts checks the mounts of one slice.
func ValidateMounts(mounts []Mount) error {
	taken := sets.New("/", PodDirectory)
	for i, m := range mounts {
		switch folder := path.Clean(m.Path); {
		case (m.Secret == "") == (m.ConfigMap == ""):
			return fmt.Errorf("mounts[%d] needs either secret or configMap", i)
		case len(validation.IsDNS1123Subdomain(m.Secret+m.ConfigMap)) > 0:
			return fmt.Errorf("mounts[%d]: no object can be named %q", i, m.Secret+m.ConfigMap)
		case !path.IsAbs(folder):
			return fmt.Errorf("mounts[%d]: path must be absolute, not %q", i, m.Path)
		case taken.Has(folder):
			return fmt.Errorf("mounts[%d]: the path %s is in use", i, folder)
		default:
			taken.Insert(folder)
		}
	}
	return nil
}
