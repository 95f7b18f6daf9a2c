// Package trustbundle publishes the certificates by which clients verify the API server as a ClusterTrustBundle.
package trustbundle

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	certv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
	"github.com/flyball-io/flyball/internal/core/identity/internal/pemfile"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const signer = "kubernetes.io/kube-apiserver-serving"

var (
	bundles   = kind.Define[certv1.ClusterTrustBundle]("clustertrustbundles", kind.ClusterScoped, kind.Protobuf).Only(kind.Scope{Fields: "spec.signerName=" + signer})
	signerKey = loop.Key{Name: signer}
)

// Controller publishes the certificates in the file. With no file it runs only when named, and publishes
// those that the process itself trusts.
func Controller(file string) loop.Controller {
	return loop.Controller{
		Name: "kube-apiserver-serving-clustertrustbundle-publisher-controller", Account: "kube-apiserver-serving-clustertrustbundle-publisher",
		Family: loop.Core, Partition: loop.Singleton, OptIn: file == "",
		Summary:   "Publishes the API server's CA as a ClusterTrustBundle",
		Watches:   []loop.Watch{loop.On(bundles, controller.bundleChanged)},
		Rights:    []rbac.Right{rbac.May(bundles, rbac.Create, rbac.Update, rbac.Delete), certrequest.May("attest", signer)},
		ReadFiles: func() error { return pemfile.CheckBundle(file) },
		New: func(env *loop.Env) (loop.Syncer, error) {
			text, err := pemfile.RootCA(file, env.Client.Conn.Config())
			if err != nil {
				return nil, err
			}
			if text == "" {
				return nil, errors.New("the kubeconfig names no root CA; set identity.rootCAFile (--root-ca-file)")
			}
			want, err := bundleOf(text)
			env.Wake(signerKey)
			return controller{env, want}, err
		},
	}
}

// bundleOf names the bundle after its content. The API takes neither comments nor a certificate twice.
func bundleOf(text string) (*certv1.ClusterTrustBundle, error) {
	certs, err := cert.ParseCertsPEM([]byte(text))
	if err != nil {
		return nil, err
	}
	var distinct []*x509.Certificate
	for _, c := range certs {
		if !slices.ContainsFunc(distinct, c.Equal) {
			distinct = append(distinct, c)
		}
	}
	content, err := cert.EncodeCertificates(distinct...)
	sum := sha256.Sum256(content)
	return &certv1.ClusterTrustBundle{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s:%x", strings.ReplaceAll(signer, "/", ":"), sum[:12])},
		Spec:       certv1.ClusterTrustBundleSpec{SignerName: signer, TrustBundle: string(content)},
	}, err
}

type controller struct {
	env  *loop.Env
	want *certv1.ClusterTrustBundle
}

func (controller) bundleChanged(change loop.Change[*certv1.ClusterTrustBundle]) {
	change.Wake(signerKey)
}

func (c controller) Sync(ctx context.Context, _ loop.Key) error {
	// Outdated bundles are deleted only once the current bundle exists, so that clients always have a bundle.
	err := c.publish(ctx)
	if apierrors.IsInvalid(err) {
		c.env.Degrade("root CA", err)
		return loop.Final(err)
	}
	if err != nil {
		return err
	}
	c.env.Degrade("root CA", nil)
	for _, old := range loop.Cached(c.env, bundles).All() {
		if old.Name == c.want.Name || old.DeletionTimestamp != nil {
			continue
		}
		if err := client.For(c.env.Client, bundles).Delete(ctx, old); err != nil {
			return fmt.Errorf("delete bundle %s: %w", old.Name, err)
		}
		loop.Log(ctx).Info("deleted an outdated bundle", "bundle", old.Name)
	}
	return nil
}

func (c controller) publish(ctx context.Context) error {
	api := client.Updating(c.env.Client, bundles)
	have, exists := loop.Cached(c.env, bundles).Get("", c.want.Name)
	var err error
	switch {
	case !exists:
		_, err = api.Create(ctx, c.want.DeepCopy())
	case have.Spec != c.want.Spec:
		have = have.DeepCopy()
		have.Spec = c.want.Spec
		_, err = api.Update(ctx, have)
	default:
		return nil
	}
	if err != nil {
		return fmt.Errorf("publish the bundle: %w", err)
	}
	loop.Log(ctx).Info("published the bundle", "bundle", c.want.Name)
	return nil
}
