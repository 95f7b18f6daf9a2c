package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// Keys of the agent's Secret, beside ca.crt, tls.crt and tls.key.
const (
	// TokenKey holds the token to enrol with.
	TokenKey = "token"
	// enrolledWithKey has the hash of the last token that was spent.
	enrolledWithKey = "enrolment.token.sha256"
	// nextKeyKey holds a key from before it is sent to the hub until its certificate is stored. So a token is never spent on a key that is then lost.
	nextKeyKey = "next.key"
)

// identity is one version of the agent's Secret that has a certificate.
type identity struct {
	secret      *corev1.Secret
	certificate *x509.Certificate
}

// identityIn returns nil if the Secret has no usable certificate.
func identityIn(secret *corev1.Secret) *identity {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil
	}
	return &identity{secret: secret, certificate: pair.Leaf}
}

func (id *identity) renewAt() time.Time {
	return member.RenewalTime(tunnel.Issued(id.certificate), id.certificate.NotAfter)
}

// refresh reads the Secret, enrols if that has a new token, and renews a certificate that is due.
// With an error, it still returns the identity that the Secret had, if any.
func (a *agent) refresh(ctx context.Context) (*identity, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*tunnel.GreetingTimeout)
	defer cancel()
	secret, err := a.secrets.Get(ctx, member.Namespace, a.Secret)
	if err != nil {
		return nil, fmt.Errorf("read the agent's Secret: %w", err)
	}
	id := identityIn(secret)
	token := strings.TrimSpace(string(secret.Data[TokenKey]))
	unspent := token != "" && tunnel.Hash([]byte(token)) != string(secret.Data[enrolledWithKey])
	var failure error
	if unspent {
		if secret, failure = a.obtain(ctx, secret, tunnel.Hello{Purpose: tunnel.Enrol, Member: a.Member, Token: token}); failure == nil {
			return identityIn(secret), nil
		}
	}
	if id == nil && !unspent {
		return nil, fmt.Errorf("the Secret %s has neither a certificate nor a new token; run `flyball join --agent` again", a.Secret)
	}
	// A token that came too late must not keep the certificate from being renewed.
	if id == nil || time.Now().Before(id.renewAt()) {
		return id, failure
	}
	if secret, err = a.obtain(ctx, secret, tunnel.Hello{Purpose: tunnel.Renew, Member: a.Member}); err != nil {
		return id, errors.Join(failure, err)
	}
	return identityIn(secret), nil
}

// obtain gets a certificate for a new key. It returns the Secret as it last was, even with an error.
// Every write demands the version that was read, so replicas of an agent can share the Secret.
func (a *agent) obtain(ctx context.Context, secret *corev1.Secret, hello tunnel.Hello) (*corev1.Secret, error) {
	dialer, err := tunnel.NewDialer(a.Gateways, secret.Data)
	if err != nil {
		return secret, fmt.Errorf("the Secret %s: %w", a.Secret, err)
	}
	key := secret.Data[nextKeyKey]
	if hello.Request, err = tunnel.NewRequest(key); err != nil {
		if key, err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
			return secret, err
		}
		written, err := a.secrets.Edit(ctx, secret, func(s *corev1.Secret) { s.Data[nextKeyKey] = key })
		if err != nil {
			return secret, fmt.Errorf("store a new key: %w", err)
		}
		secret = written
		if hello.Request, err = tunnel.NewRequest(key); err != nil {
			return secret, err
		}
	}
	conn, answer, err := dialer.Dial(ctx, hello)
	if err != nil {
		return secret, fmt.Errorf("%s: %w", hello.Purpose, err)
	}
	_ = conn.Close() // The answer is all that it brings.
	if _, err := tls.X509KeyPair(answer.Certificate, key); err != nil {
		return secret, fmt.Errorf("%s: the gateway's certificate: %w", hello.Purpose, err)
	}
	written, err := a.secrets.Edit(ctx, secret, func(s *corev1.Secret) {
		s.Data[corev1.TLSCertKey] = answer.Certificate
		s.Data[corev1.TLSPrivateKeyKey] = key
		delete(s.Data, nextKeyKey)
		if hello.Purpose == tunnel.Enrol {
			s.Data[enrolledWithKey] = []byte(tunnel.Hash([]byte(hello.Token)))
		}
	})
	if err != nil {
		return secret, fmt.Errorf("store the certificate: %w", err)
	}
	a.Log.Info("stored a new certificate", "purpose", hello.Purpose)
	return written, nil
}
