package plane

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/flyball-io/flyball/sandbox/internal/child"
	"github.com/flyball-io/flyball/sandbox/internal/pki"
)

// writeCredentials lays out keys and kubeconfigs under kubeadm's names.
func (p *Plane) writeCredentials(context.Context) (err error) {
	if p.address, err = child.Address(p.Path(), "kube-apiserver"); err != nil {
		return err
	}
	if p.ca, err = pki.Open(p.Path("pki", "ca")); err != nil {
		return err
	}
	if err := errors.Join(
		p.writeServerKeys(),
		p.writeUser(p.Kubeconfig(), "admin", "system:masters"),
		p.writeUser(p.Path("kube-scheduler.kubeconfig"), "system:kube-scheduler"),
		p.writeUser(p.Path("kube-controller-manager.kubeconfig"), "system:kube-controller-manager"),
	); err != nil {
		return err
	}
	if p.Admin, err = clientcmd.BuildConfigFromFlags("", p.Kubeconfig()); err != nil {
		return err
	}
	p.Admin.QPS = -1
	p.Admin.UserAgent = "flyball-sandbox"
	p.Admin.ContentType = runtime.ContentTypeProtobuf
	p.Admin.WarningHandler = rest.NoWarnings{}
	p.Admin.Wrap(func(next http.RoundTripper) http.RoundTripper { return relisting{next} })
	p.Client, err = kubernetes.NewForConfig(p.Admin)
	return err
}

func (p *Plane) writeServerKeys() error {
	proxyCA, err := pki.Open(p.Path("pki", "front-proxy-ca"))
	if err != nil {
		return err
	}
	proxy, err := proxyCA.Client("front-proxy-client")
	if err != nil {
		return err
	}
	serving, err := p.ca.Server("kubernetes.default.svc")
	if err != nil {
		return err
	}
	_, _, err = keyutil.LoadOrGenerateKeyFile(p.Path("pki", "sa.key"))
	return errors.Join(err, proxy.Write(p.Path("pki", "front-proxy-client")), serving.Write(p.Path("pki", "apiserver")))
}

func (p *Plane) writeUser(path, user string, groups ...string) error {
	pair, err := p.ca.Client(user, groups...)
	if err != nil {
		return err
	}
	return p.WriteKubeconfig(path, &clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
}

// WriteKubeconfig writes a self-contained kubeconfig that reaches the plane as the user.
func (p *Plane) WriteKubeconfig(path string, user *clientcmdapi.AuthInfo) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{p.Name: {Server: "https://" + p.address, CertificateAuthorityData: p.ca.PEM()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{p.Name: user},
		Contexts:       map[string]*clientcmdapi.Context{p.Name: {Cluster: p.Name, AuthInfo: p.Name}},
		CurrentContext: p.Name,
	}, path)
}
