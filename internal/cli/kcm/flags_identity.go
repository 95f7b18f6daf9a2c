package kcm

import (
	"time"

	"github.com/spf13/pflag"
)

const year = 365 * 24 * time.Hour

func (o *options) addIdentityFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.settings.Identity.RootCAFile, "root-ca-file", "", "PEM certificates by which pods verify the API server; by default those of --kubeconfig.")
	o.await(fs, "serviceaccount-token-controller", func(fs *pflag.FlagSet) {
		fs.String("service-account-private-key-file", "", "PEM key that signs the tokens in ServiceAccount token Secrets.")
	})
	o.await(fs, "legacy-serviceaccount-token-cleaner-controller", func(fs *pflag.FlagSet) {
		fs.Duration("legacy-service-account-token-clean-up-period", year, "How long a generated token Secret may go unused before it is removed.")
	})
	o.await(fs, "certificatesigningrequest-signing-controller", func(fs *pflag.FlagSet) {
		fs.Duration("cluster-signing-duration", year, "Longest life of a signed certificate.")
		fs.String("cluster-signing-cert-file", "", "PEM certificate of the CA for every signer.")
		fs.String("cluster-signing-key-file", "", "PEM key of the CA for every signer.")
		for _, signer := range []string{"kube-apiserver-client", "kubelet-client", "kubelet-serving", "legacy-unknown"} {
			fs.String("cluster-signing-"+signer+"-cert-file", "", "PEM certificate of the CA for this signer alone.")
			fs.String("cluster-signing-"+signer+"-key-file", "", "PEM key of the CA for this signer alone.")
		}
	})
}
