package kcm

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/core/identity/csrsigner"
)

const (
	year = 365 * 24 * time.Hour

	certificateSigner = "certificatesigningrequest-signing-controller"
)

func (o *options) addIdentityFlags(fs *pflag.FlagSet) {
	s := &o.settings.Identity
	fs.StringVar(&s.RootCAFile, "root-ca-file", "", "PEM certificates by which pods verify the API server; by default those of --kubeconfig.")
	fs.StringVar(&s.ServiceAccountKeyFile, "service-account-private-key-file", "", "PEM key that signs the tokens in ServiceAccount token Secrets.")
	fs.DurationVar(&s.LegacyTokenCleanUpPeriod.Duration, "legacy-service-account-token-clean-up-period", year, "How long a generated token Secret may go unused before it is invalidated, and again before it is removed.")
	atLeast(o, "legacy-service-account-token-clean-up-period", &s.LegacyTokenCleanUpPeriod.Duration, time.Second)
	fs.DurationVar(&s.SigningDuration.Duration, "cluster-signing-duration", year, "Longest life of a signed certificate.")
	atLeast(o, "cluster-signing-duration", &s.SigningDuration.Duration, time.Second)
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
}
