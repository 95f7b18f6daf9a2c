package csrsigner

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	certv1 "k8s.io/api/certificates/v1"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
)

const (
	// backdate allows for clocks that run behind.
	backdate = 5 * time.Minute
	// longLife is the lifetime from which the backdating counts as part of the lifetime. Shorter certificates get it on top.
	longLife = 8 * time.Hour
)

var keyUsages = map[certv1.KeyUsage]x509.KeyUsage{
	certv1.UsageCertSign:          x509.KeyUsageCertSign,
	certv1.UsageContentCommitment: x509.KeyUsageContentCommitment,
	certv1.UsageCRLSign:           x509.KeyUsageCRLSign,
	certv1.UsageDataEncipherment:  x509.KeyUsageDataEncipherment,
	certv1.UsageDecipherOnly:      x509.KeyUsageDecipherOnly,
	certv1.UsageDigitalSignature:  x509.KeyUsageDigitalSignature,
	certv1.UsageEncipherOnly:      x509.KeyUsageEncipherOnly,
	certv1.UsageKeyAgreement:      x509.KeyUsageKeyAgreement,
	certv1.UsageKeyEncipherment:   x509.KeyUsageKeyEncipherment,
	certv1.UsageSigning:           x509.KeyUsageDigitalSignature,
}

var extendedUsages = map[certv1.KeyUsage]x509.ExtKeyUsage{
	certv1.UsageAny:             x509.ExtKeyUsageAny,
	certv1.UsageClientAuth:      x509.ExtKeyUsageClientAuth,
	certv1.UsageCodeSigning:     x509.ExtKeyUsageCodeSigning,
	certv1.UsageEmailProtection: x509.ExtKeyUsageEmailProtection,
	certv1.UsageIPsecEndSystem:  x509.ExtKeyUsageIPSECEndSystem,
	certv1.UsageIPsecTunnel:     x509.ExtKeyUsageIPSECTunnel,
	certv1.UsageIPsecUser:       x509.ExtKeyUsageIPSECUser,
	certv1.UsageMicrosoftSGC:    x509.ExtKeyUsageMicrosoftServerGatedCrypto,
	certv1.UsageNetscapeSGC:     x509.ExtKeyUsageNetscapeServerGatedCrypto,
	certv1.UsageOCSPSigning:     x509.ExtKeyUsageOCSPSigning,
	certv1.UsageServerAuth:      x509.ExtKeyUsageServerAuth,
	certv1.UsageSMIME:           x509.ExtKeyUsageEmailProtection,
	certv1.UsageTimestamping:    x509.ExtKeyUsageTimeStamping,
}

// draft returns the certificate that answers the request, or why there must be none. It takes over only
// the parsed fields that were checked, and no extension, so that no request can make itself a CA.
func draft(spec certv1.CertificateSigningRequestSpec, life time.Duration, now time.Time) (*x509.Certificate, error) {
	request, err := certrequest.Check(spec)
	if err != nil {
		return nil, err
	}
	if spec.ExpirationSeconds != nil {
		life = min(life, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	if life >= longLife {
		life -= backdate
	}
	cert := &x509.Certificate{
		Subject: request.Subject, PublicKey: request.PublicKey, BasicConstraintsValid: true,
		DNSNames: request.DNSNames, IPAddresses: request.IPAddresses, EmailAddresses: request.EmailAddresses, URIs: request.URIs,
		NotBefore: now.Add(-backdate), NotAfter: now.Add(life),
	}
	for _, usage := range spec.Usages {
		if bit, ok := keyUsages[usage]; ok {
			cert.KeyUsage |= bit
		} else if extended, ok := extendedUsages[usage]; ok {
			cert.ExtKeyUsage = append(cert.ExtKeyUsage, extended)
		} else {
			return nil, fmt.Errorf("spec.usages: %q is unknown", usage)
		}
	}
	slices.Sort(cert.ExtKeyUsage)
	cert.ExtKeyUsage = slices.Compact(cert.ExtKeyUsage)
	return cert, nil
}

// issue signs the draft, cut short to the authority's own life, and returns it as PEM.
func (a authority) issue(cert x509.Certificate) ([]byte, error) {
	if cert.NotAfter.After(a.cert.NotAfter) {
		cert.NotAfter = a.cert.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, &cert, a.cert, cert.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}
