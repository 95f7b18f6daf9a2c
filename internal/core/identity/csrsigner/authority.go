package csrsigner

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/flyball-io/flyball/internal/core/identity/internal/pemfile"
)

// Files hold a certificate authority.
type Files struct {
	// CertFile is its certificate, in PEM.
	CertFile string `json:"certFile,omitempty"`
	// KeyFile is its private key, in PEM.
	KeyFile string `json:"keyFile,omitempty"`
}

type authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// load returns the authority if it can issue now.
func (f Files) load(now time.Time) (authority, error) {
	ca, err := f.read()
	switch {
	case err != nil:
		return authority{}, err
	case !now.Before(ca.cert.NotAfter):
		return authority{}, fmt.Errorf("the CA in %s expired at %s", f.CertFile, ca.cert.NotAfter.Format(time.RFC3339))
	case now.Before(ca.cert.NotBefore):
		return authority{}, fmt.Errorf("the CA in %s is not valid until %s", f.CertFile, ca.cert.NotBefore.Format(time.RFC3339))
	}
	return ca, nil
}

// read returns the authority, whatever its dates. Of a bundle it takes the key's longest-lived certificate.
func (f Files) read() (authority, error) {
	certs, err := pemfile.Certificates(f.CertFile)
	if err != nil {
		return authority{}, fmt.Errorf("read the CA's certificate: %w", err)
	}
	key, err := pemfile.Key(f.KeyFile)
	if err != nil {
		return authority{}, fmt.Errorf("read the CA's key: %w", err)
	}
	var own *x509.Certificate
	for _, cert := range certs {
		public, ok := cert.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		if ok && public.Equal(key.Public()) && (own == nil || cert.NotAfter.After(own.NotAfter)) {
			own = cert
		}
	}
	if own == nil {
		return authority{}, fmt.Errorf("the key in %s does not match a certificate in %s", f.KeyFile, f.CertFile)
	}
	// Certificates before version 3 cannot say that they are a CA's, and one with no key usage allows all.
	isCA := own.Version < 3 || own.IsCA
	maySign := own.KeyUsage == 0 || own.KeyUsage&x509.KeyUsageCertSign != 0
	if !isCA || !maySign {
		return authority{}, fmt.Errorf("the certificate in %s is not a CA's", f.CertFile)
	}
	return authority{own, key}, nil
}
