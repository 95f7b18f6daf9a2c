package member

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// KubeconfigKey is where a member's Secret holds a kubeconfig.
const KubeconfigKey = "kubeconfig"

// Connection names the way to a member. It changes with the address and the Secret, and reveals nothing of the latter.
func Connection(c *v1alpha1.Cluster, secret *corev1.Secret) string {
	address := c.Spec.Server
	if c.Spec.Agent != nil {
		address = "agent at " + c.Status.Gateway
	}
	digest := sha256.Sum256(fmt.Appendln(nil, c.UID, address, secret.UID, secret.ResourceVersion))
	return fmt.Sprintf("%x", digest[:8])
}

// Config returns the settings with which the hub's processes reach a member. Errors never quote the Secret.
func Config(c *v1alpha1.Cluster, secret *corev1.Secret) (*rest.Config, error) {
	if c.Spec.Agent != nil {
		return throughAgent(c, secret, strings.Fields(c.Status.Gateway))
	}
	return direct(c, secret)
}

// CommandConfig is Config for a command, which may run outside the hub's network.
func CommandConfig(c *v1alpha1.Cluster, secret *corev1.Secret) (*rest.Config, error) {
	if c.Spec.Agent != nil {
		return throughAgent(c, secret, c.Spec.Agent.Gateways)
	}
	return direct(c, secret)
}

func throughAgent(c *v1alpha1.Cluster, secret *corev1.Secret, gateways []string) (*rest.Config, error) {
	dialer, err := tunnel.NewDialer(gateways, secret.Data)
	if err != nil {
		return nil, err
	}
	return dialer.Config(c.Name), nil
}

func direct(c *v1alpha1.Cluster, secret *corev1.Secret) (*rest.Config, error) {
	token, ca := secret.Data[corev1.ServiceAccountTokenKey], secret.Data[corev1.ServiceAccountRootCAKey]
	switch {
	case len(token) > 0 && len(ca) > 0 && c.Spec.Server == "":
		return nil, errors.New("a token needs spec.server")
	case len(token) > 0 && len(ca) > 0:
		return &rest.Config{Host: c.Spec.Server, BearerToken: string(bytes.TrimSpace(token)), TLSClientConfig: rest.TLSClientConfig{CAData: ca}}, nil
	case len(secret.Data[KubeconfigKey]) == 0:
		return nil, errors.New("it needs the key kubeconfig, or both token and ca.crt")
	}
	kubeconfig, err := clientcmd.Load(secret.Data[KubeconfigKey])
	if err != nil {
		return nil, errors.New("the key kubeconfig does not hold a kubeconfig")
	}
	if err := SelfContained(kubeconfig); err != nil {
		return nil, err
	}
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: c.Spec.Server}}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", overrides, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("the kubeconfig has no current context")
	}
	return config, err
}

// SelfContained refuses a kubeconfig that would have the hub's process run a program or read one of its own files.
func SelfContained(kubeconfig *clientcmdapi.Config) error {
	const remedy = "; store a token or an embedded certificate"
	for _, user := range kubeconfig.AuthInfos {
		switch {
		case user.Exec != nil:
			return errors.New("the kubeconfig has an exec plugin" + remedy)
		case user.AuthProvider != nil:
			return errors.New("the kubeconfig has an auth-provider plugin" + remedy)
		case user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "":
			return errors.New("the kubeconfig has a file path in tokenFile, client-certificate or client-key" + remedy)
		}
	}
	for _, cluster := range kubeconfig.Clusters {
		if cluster.CertificateAuthority != "" {
			return errors.New("the kubeconfig has a file path in certificate-authority; use certificate-authority-data")
		}
	}
	return nil
}
