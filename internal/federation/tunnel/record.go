package tunnel

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Record is the data of the hub's Secret for a member with an agent. A nil Record admits nobody.
// Beside the keys below, it has ca.crt, and in tls.crt and tls.key what the hub Reaches the member with.
type Record map[string][]byte

const (
	tokenHashKey    = "token.sha256"
	tokenExpiresKey = "token.expires"
	// enrolmentKey has the hash of the key that enrolled, and enrolledWithKey that of the token that it spent.
	enrolmentKey    = "enrolment"
	enrolledWithKey = "enrolment.token.sha256"
)

// Hash returns what is stored in place of a token or a key.
func Hash(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:])
}

// Invite returns a new token, and the record of a member that waits for it.
func (a *Authority) Invite(member string, expires time.Time) (token string, _ Record, _ error) {
	certificate, key, err := a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: member}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	token = rand.Text()
	return token, Record{
		AuthorityKey: a.PEM(), corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key,
		tokenHashKey: []byte(Hash([]byte(token))), tokenExpiresKey: []byte(expires.UTC().Format(time.RFC3339Nano)),
	}, err
}

// CarryOver gives a member's new Secret the enrolment of its old one.
func CarryOver(old, next *corev1.Secret) {
	for _, key := range []string{enrolmentKey, enrolledWithKey} {
		if value, ok := old.Data[key]; ok {
			next.Data[key] = value
		}
	}
}

// Enrol returns the record as it is once the token has been spent on the key, or a Refusal.
func (r Record) Enrol(token string, key *ecdsa.PublicKey, now time.Time) (Record, error) {
	hash := []byte(Hash([]byte(token)))
	if subtle.ConstantTimeCompare(hash, r[tokenHashKey]) != 1 {
		return nil, ErrWrongToken
	}
	point, err := key.Bytes()
	if err != nil {
		return nil, ErrRequest
	}
	enrolment := Hash(point)
	if bytes.Equal(hash, r[enrolledWithKey]) && enrolment != r.Enrolment() {
		return nil, ErrTokenSpent
	}
	expires, err := time.Parse(time.RFC3339Nano, string(r[tokenExpiresKey]))
	if err != nil || !now.Before(expires) {
		return nil, ErrTokenExpired
	}
	spent := maps.Clone(r)
	spent[enrolmentKey] = []byte(enrolment)
	spent[enrolledWithKey] = hash
	return spent, nil
}

// Enrolment is empty until a token has been spent.
func (r Record) Enrolment() string { return string(r[enrolmentKey]) }

// Reachable reports whether the certificate, which may be nil, is the one that the hub reaches the member with.
func (r Record) Reachable(certificate *x509.Certificate) bool {
	return certificate != nil && bytes.Equal(encode(certificate.Raw), r[corev1.TLSCertKey])
}
