package kcm

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
)

func (o *options) addIdentityFlags(fs *pflag.FlagSet) {
	s := &o.settings.Identity
	fs.StringVar(&s.RootCAFile, "root-ca-file", "", "PEM certificates by which pods verify the API server; by default those of --kubeconfig.")
	fs.StringVar(&s.ServiceAccountKeyFile, "service-account-private-key-file", "", "PEM key that signs the tokens in ServiceAccount token Secrets.")
	fs.DurationVar(&s.LegacyTokenCleanUpPeriod.Duration, "legacy-service-account-token-clean-up-period", config.DefaultLegacyTokenCleanUpPeriod, "How long a generated token Secret may go unused before it is invalidated, and again before it is removed.")
	fs.DurationVar(&s.SigningDuration.Duration, "cluster-signing-duration", config.DefaultSigningDuration, "Longest life of a signed certificate.")
	raisedTo(o, "cluster-signing-duration", &s.SigningDuration.Duration, time.Second)
	addCA := func(files *csrsigner.Files, infix, serves string) {
		fs.StringVar(&files.CertFile, "cluster-signing-"+infix+"cert-file", "", "PEM certificate of the CA for "+serves+".")
		fs.StringVar(&files.KeyFile, "cluster-signing-"+infix+"key-file", "", "PEM key of the CA for "+serves+".")
	}
	const one = "this signer alone"
	addCA(&s.SigningCA, "", "every signer")
	addCA(&s.KubeAPIServerClientCA, "kube-apiserver-client-", one)
	addCA(&s.KubeletClientCA, "kubelet-client-", one)
	addCA(&s.KubeletServingCA, "kubelet-serving-", one)
	addCA(&s.LegacyUnknownCA, "legacy-unknown-", one)
	o.checks = append(o.checks, func() error {
		if (s.SigningCA.CertFile == "") != (s.SigningCA.KeyFile == "") {
			o.warn("this flag has no effect", "flag", "--cluster-signing-cert-file or --cluster-signing-key-file", "reason", "A CA needs both.")
			s.SigningCA = csrsigner.Files{}
		}
		return nil
	})
}

// fitIdentity checks the settings of the controllers that run. It drops those of other controllers, as upstream ignores them.
func (o *options) fitIdentity(running []string) error {
	s := &o.settings.Identity
	if !slices.Contains(running, certificateSigner) {
		for _, files := range []*csrsigner.Files{&s.SigningCA, &s.KubeAPIServerClientCA, &s.KubeletClientCA, &s.KubeletServingCA, &s.LegacyUnknownCA} {
			*files = csrsigner.Files{}
		}
	}
	if !slices.Contains(running, legacyTokenCleaner) {
		s.LegacyTokenCleanUpPeriod.Duration = 0
	} else if s.LegacyTokenCleanUpPeriod.Duration <= 0 {
		return errors.New("--legacy-service-account-token-clean-up-period must be positive")
	}
	return nil
}
