//go:build extended

package faults

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/test/testbed"
)

// certificates are the client certificates that a proxy has handed out, by serial number.
type certificates struct {
	kubeconfig string
	server     *clientcmdapi.Cluster
	// issued is the newest, expired the last that is refused, and used the newest that a request has come with.
	issued, expired, used atomic.Int64
}

// renew replaces the kubeconfig with one that embeds a new certificate, as kubeadm does.
func (c *certificates) renew(t testing.TB) {
	public, private, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(c.issued.Add(1)), NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	testbed.Must(t, errors.Join(certificateErr, keyErr))
	testbed.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": c.server},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"proxy": {
			ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
			ClientKeyData:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	}, c.kubeconfig+".new"))
	testbed.Must(t, os.Rename(c.kubeconfig+".new", c.kubeconfig))
}

// accept judges the certificate of the request's connection anew for each request, as the API server does.
func (c *certificates) accept(req *http.Request) bool {
	if len(req.TLS.PeerCertificates) == 0 {
		return false
	}
	serial := req.TLS.PeerCertificates[0].SerialNumber.Int64()
	if serial <= c.expired.Load() {
		return false
	}
	if serial == c.issued.Load() {
		c.used.Store(serial)
	}
	return true
}

// expireCredentials renews each process's kubeconfig and then has the old certificate expire, three times over.
// It cuts the watches, so that no run can get on without the new certificate.
func expireCredentials(rd *round) {
	holder := rd.replicas[0]
	for i := 0; i < 3 && rd.playing.Err() == nil; i++ {
		for _, p := range holder {
			p.renew(rd.t)
			p.expired.Store(p.issued.Load() - 1)
		}
		holder.cutWatches()
		rd.strike()
		for _, p := range holder {
			testbed.Eventually(rd.t, func() error { return testbed.Equal("the certificate in use", p.used.Load(), p.issued.Load()) })
		}
		sleep(rd.playing, time.Second+rd.upTo(2*time.Second))
	}
}
