package kcm

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/document"
)

const openShiftFlag = "openshift-config"

// openShiftExclusions are the kinds that OpenShift keeps from the garbage collector. Projects and its roles
// are views of other objects, with the same UIDs, and the name of a token is a secret.
var openShiftExclusions = []string{
	"clusterrolebindings.authorization.openshift.io", "clusterroles.authorization.openshift.io",
	"rolebindings.authorization.openshift.io", "roles.authorization.openshift.io",
	"images.image.openshift.io", "projects.project.openshift.io",
	"oauthaccesstokens.oauth.openshift.io", "oauthauthorizetokens.oauth.openshift.io",
	"oauthclientauthorizations.oauth.openshift.io", "oauthclients.oauth.openshift.io",
	"groups.user.openshift.io", "identities.user.openshift.io", "users.user.openshift.io",
}

// openShiftConfig holds the keys that flyball reads of --openshift-config. OpenShift's operator repeats extendedArguments as flags.
type openShiftConfig struct {
	ProjectConfig struct {
		DefaultNodeSelector string `json:"defaultNodeSelector"`
	} `json:"projectConfig"`
	ServiceServingCert struct {
		CertFile string `json:"certFile"`
	} `json:"serviceServingCert"`
}

func (o *options) addOpenShiftFlags(fs *pflag.FlagSet) {
	file := fs.String(openShiftFlag, "", "OpenShift's KubeControllerManagerConfig. With it, flyball also does what OpenShift's build adds to upstream's.")
	o.checks = append(o.checks, func() (err error) {
		if *file == "" {
			return nil
		}
		o.settings.OpenShift, err = readOpenShiftConfig(*file)
		if err != nil {
			return fmt.Errorf("--%s: %w", openShiftFlag, err)
		}
		o.exclude = openShiftExclusions
		return nil
	})
}

func readOpenShiftConfig(file string) (*config.OpenShiftSettings, error) {
	var text json.RawMessage
	if err := document.Load(file, &text); err != nil {
		return nil, err
	}
	var read openShiftConfig
	if err := json.Unmarshal(text, &read); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(read.ProjectConfig.DefaultNodeSelector)
	if err != nil {
		return nil, fmt.Errorf("projectConfig.defaultNodeSelector: %w", err)
	}
	ca := read.ServiceServingCert.CertFile
	if ca != "" && !filepath.IsAbs(ca) {
		ca = filepath.Join(filepath.Dir(file), ca)
	}
	return &config.OpenShiftSettings{DefaultNodeSelector: selector.String(), ServiceCAFile: ca}, nil
}
