// Package https serves kube-controller-manager's paths over TLS. The API server says who is calling, and what they may read.
package https

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"
	basemetrics "k8s.io/component-base/metrics"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// component is the name under which dashboards and tools know this port.
const component = "kube-controller-manager"

// HiddenMetricsFlag is the one flag of the libraries that Options leave out, since no metric is hidden.
const HiddenMetricsFlag = "show-hidden-metrics-for-version"

// Rights are those that delegated authentication and authorization need.
var Rights = []rbac.Right{
	{Group: "authentication.k8s.io", Resource: "tokenreviews", Verbs: []string{rbac.Create}},
	{Group: "authorization.k8s.io", Resource: "subjectaccessreviews", Verbs: []string{rbac.Create}},
	{Resource: "configmaps", Verbs: []string{rbac.Get, rbac.List, rbac.Watch}, Namespace: metav1.NamespaceSystem, Names: []string{"extension-apiserver-authentication"}},
}

// Options hold the flags of Kubernetes' libraries.
type Options struct {
	Secure         *serveroptions.SecureServingOptions
	authentication *serveroptions.DelegatingAuthenticationOptions
	authorization  *serveroptions.DelegatingAuthorizationOptions
	metrics        *basemetrics.Options
}

// NewOptions returns the defaults, and adds the flags that change them to the sections.
func NewOptions(sections *cliflag.NamedFlagSets) *Options {
	o := &Options{
		Secure:         serveroptions.NewSecureServingOptions(),
		authentication: serveroptions.NewDelegatingAuthenticationOptions(),
		authorization:  serveroptions.NewDelegatingAuthorizationOptions(),
		metrics:        basemetrics.NewOptions(),
	}
	o.Secure.BindPort = 10257
	o.Secure.ServerCert.PairName = component
	// With no directory, a self-signed certificate is kept in memory.
	o.Secure.ServerCert.CertDirectory = ""
	o.authentication.RemoteKubeConfigFileOptional = true
	o.authorization.RemoteKubeConfigFileOptional = true

	o.Secure.AddFlags(sections.FlagSet("secure serving"))
	o.authentication.AddFlags(sections.FlagSet("authentication"))
	o.authorization.AddFlags(sections.FlagSet("authorization"))
	var library pflag.FlagSet
	o.metrics.AddFlags(&library)
	library.VisitAll(func(f *pflag.Flag) {
		if f.Name != HiddenMetricsFlag {
			sections.FlagSet("metrics").AddFlag(f)
		}
	})
	return o
}

// Parse reads and checks the settings.
func Parse(s config.HTTPSSettings) (*Options, error) {
	var sections cliflag.NamedFlagSets
	o := NewOptions(&sections)
	all := pflag.NewFlagSet("https", pflag.ContinueOnError)
	for _, fs := range sections.FlagSets {
		all.AddFlagSet(fs)
	}
	if err := config.ParseFlags(all, s.Flags); err != nil {
		return nil, err
	}
	return o, errors.Join(slices.Concat(o.Secure.Validate(), o.authentication.Validate(), o.authorization.Validate())...)
}
