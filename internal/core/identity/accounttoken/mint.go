package accounttoken

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/go-jose/go-jose/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

var curveAlgorithms = map[string]jose.SignatureAlgorithm{"P-256": jose.ES256, "P-384": jose.ES384, "P-521": jose.ES512}

// newSigner returns a signer whose tokens name the key as the API server does.
func newSigner(key crypto.Signer) (jose.Signer, error) {
	var algorithm jose.SignatureAlgorithm
	switch key := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = curveAlgorithms[key.Params().Name]
	}
	if algorithm == "" {
		return nil, errors.New("the API server takes only RSA keys, and ECDSA keys on P-256, P-384 or P-521")
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	id := sha256.Sum256(public)
	return jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: &jose.JSONWebKey{Key: key, KeyID: base64.RawURLEncoding.EncodeToString(id[:])}}, nil)
}

// mint returns a token that holds for as long as the account and the Secret exist.
func mint(signer jose.Signer, account *corev1.ServiceAccount, secret string) ([]byte, error) {
	const prefix = "kubernetes.io/serviceaccount/"
	claims, err := json.Marshal(map[string]string{
		"iss":                           "kubernetes/serviceaccount",
		"sub":                           serviceaccount.MakeUsername(account.Namespace, account.Name),
		prefix + "namespace":            account.Namespace,
		prefix + "secret.name":          secret,
		prefix + "service-account.name": account.Name,
		prefix + "service-account.uid":  string(account.UID),
	})
	if err != nil {
		return nil, err
	}
	signed, err := signer.Sign(claims)
	if err != nil {
		return nil, err
	}
	token, err := signed.CompactSerialize()
	return []byte(token), err
}
