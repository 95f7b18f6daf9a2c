package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	certv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
)

// IdentitySettings tune the identity controllers. A file is opened only by the controller that needs it.
type IdentitySettings struct {
	// RootCAFile holds the certificates by which pods verify the API server: --root-ca-file. By default
	// they are those of the process's kubeconfig.
	RootCAFile string `json:"rootCAFile,omitempty"`
	// ServiceAccountKeyFile holds the key that signs token Secrets: --service-account-private-key-file.
	ServiceAccountKeyFile string `json:"serviceAccountKeyFile,omitempty"`
	// LegacyTokenCleanUpPeriod is --legacy-service-account-token-clean-up-period; 0 means 365 days.
	LegacyTokenCleanUpPeriod metav1.Duration `json:"legacyTokenCleanUpPeriod,omitzero"`
	// SigningDuration is --cluster-signing-duration; 0 means 365 days.
	SigningDuration metav1.Duration `json:"signingDuration,omitzero"`
	// SigningCA serves all four signers: --cluster-signing-{cert,key}-file.
	SigningCA csrsigner.Files `json:"signingCA,omitzero"`
	// KubeAPIServerClientCA serves one signer in place of SigningCA, as do the next three: --cluster-signing-SIGNER-{cert,key}-file.
	KubeAPIServerClientCA csrsigner.Files `json:"kubeAPIServerClientCA,omitzero"`
	KubeletClientCA       csrsigner.Files `json:"kubeletClientCA,omitzero"`
	KubeletServingCA      csrsigner.Files `json:"kubeletServingCA,omitzero"`
	LegacyUnknownCA       csrsigner.Files `json:"legacyUnknownCA,omitzero"`
}

var noCA csrsigner.Files

func (s IdentitySettings) separateCAs() map[string]csrsigner.Files {
	return map[string]csrsigner.Files{
		certv1.KubeAPIServerClientSignerName:        s.KubeAPIServerClientCA,
		certv1.KubeAPIServerClientKubeletSignerName: s.KubeletClientCA,
		certv1.KubeletServingSignerName:             s.KubeletServingCA,
		certrequest.LegacyUnknown:                   s.LegacyUnknownCA,
	}
}

// Authorities returns the CA of each signer that has one.
func (s IdentitySettings) Authorities() map[string]csrsigner.Files {
	authorities := map[string]csrsigner.Files{}
	for signer, own := range s.separateCAs() {
		if files := cmp.Or(own, s.SigningCA); files != noCA {
			authorities[signer] = files
		}
	}
	return authorities
}

func (s IdentitySettings) validate() error {
	if min(s.SigningDuration.Duration, s.LegacyTokenCleanUpPeriod.Duration) < 0 {
		return errors.New("identity: signingDuration and legacyTokenCleanUpPeriod must not be negative")
	}
	separate := s.separateCAs()
	for _, signer := range slices.Sorted(maps.Keys(separate)) {
		if separate[signer] != noCA && s.SigningCA != noCA {
			return fmt.Errorf("identity: %s has a CA of its own, so signingCA (--cluster-signing-cert-file and --cluster-signing-key-file) must not be given", signer)
		}
		if files := cmp.Or(separate[signer], s.SigningCA); (files.CertFile == "") != (files.KeyFile == "") {
			return fmt.Errorf("identity: a CA needs both certFile and keyFile (--cluster-signing-*cert-file and *key-file), and one has only %s", files.CertFile+files.KeyFile)
		}
	}
	return nil
}

// The defaults of LegacyTokenCleanUpPeriod and SigningDuration.
const (
	DefaultLegacyTokenCleanUpPeriod = 365 * 24 * time.Hour
	DefaultSigningDuration          = 365 * 24 * time.Hour
)
