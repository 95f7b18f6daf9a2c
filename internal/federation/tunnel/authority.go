package tunnel

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// AuthoritySecret, in the hub's flyball-system, holds the Authority.
	AuthoritySecret = "flyball-gateway-authority"
	// AuthorityKey is where other Secrets hold its certificate.
	AuthorityKey = corev1.ServiceAccountRootCAKey

	authorityLifetime = 20 * 365 * 24 * time.Hour
	// backdating lets a certificate be used at once by a machine whose clock is behind.
	backdating = time.Hour
)

// Authority signs the certificates of one hub's gateway and of its callers. It is good for nothing else.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewAuthority returns the data of a new authority's Secret.
func NewAuthority() (map[string][]byte, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: AuthoritySecret}, NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	certificate, err := (&Authority{certificate: template, key: key}).sign(template, key.Public())
	return map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: keyPEM}, err
}

// ParseAuthority reads its Secret. Errors never quote that.
func ParseAuthority(secret *corev1.Secret) (*Authority, error) {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !pair.Leaf.IsCA {
		return nil, errors.New("the keys tls.crt and tls.key do not hold a certificate authority and its key")
	}
	return &Authority{certificate: pair.Leaf, key: pair.PrivateKey}, nil
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() []byte { return encode(a.certificate.Raw) }

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
}

func newKey() (_ *ecdsa.PrivateKey, text []byte, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	text, err = keyutil.MarshalPrivateKeyToPEM(key)
	return key, text, err
}

func (a *Authority) sign(template *x509.Certificate, key crypto.PublicKey) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
	return encode(der), err
}

// issue makes a key, and a certificate for it that lasts as long as the authority. The key is as well kept as the authority's own.
func (a *Authority) issue(template *x509.Certificate) (certificate, keyPEM []byte, _ error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore = a.certificate.NotBefore
	template.NotAfter = a.certificate.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	certificate, err = a.sign(template, key.Public())
	return certificate, keyPEM, err
}

// ServerConfig returns the gateway's side of TLS, with a key that is only in memory.
// It takes any client certificate, since Identify and Record.Reachable judge those.
func (a *Authority) ServerConfig() (*tls.Config, error) {
	certificate, key, err := a.issue(&x509.Certificate{DNSNames: []string{ServerName}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{Protocol}, Certificates: []tls.Certificate{pair},
		ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true,
	}, err
}

// Identity is what an agent's certificate says.
type Identity struct {
	Member, Enrolment string
	Expires           time.Time
}

// SignAgent returns an agent's certificate, in PEM.
func (a *Authority) SignAgent(id Identity, key crypto.PublicKey) ([]byte, error) {
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: id.Member, SerialNumber: id.Enrolment}, NotBefore: time.Now().Add(-backdating), NotAfter: id.Expires,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key)
}

// Issued returns when an agent's certificate was signed.
func Issued(certificate *x509.Certificate) time.Time { return certificate.NotBefore.Add(backdating) }

// Identify returns what an agent's certificate says, or a Refusal. The certificate may be nil.
func (a *Authority) Identify(certificate *x509.Certificate, now time.Time) (Identity, error) {
	if certificate == nil || certificate.CheckSignatureFrom(a.certificate) != nil || certificate.Subject.SerialNumber == "" {
		return Identity{}, ErrCertificate
	}
	if !now.Before(certificate.NotAfter) {
		return Identity{}, ErrExpired
	}
	return Identity{Member: certificate.Subject.CommonName, Enrolment: certificate.Subject.SerialNumber, Expires: certificate.NotAfter}, nil
}

// RequestedKey returns the key of a certificate request that proves its possession, or a Refusal.
func RequestedKey(der []byte) (*ecdsa.PublicKey, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, ErrRequest
	}
	key, ok := request.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P256() || request.CheckSignature() != nil {
		return nil, ErrRequest
	}
	return key, nil
}

// NewRequest returns a certificate request for a key in PEM.
func NewRequest(keyPEM []byte) ([]byte, error) {
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}
