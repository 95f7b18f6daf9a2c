package accounttoken

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"strings"
	"testing"

	jose "gopkg.in/go-jose/go-jose.v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKeys(t *testing.T) {
	rsaKey, err1 := rsa.GenerateKey(rand.Reader, 2048)
	p384, err2 := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edwards, err3 := ed25519.GenerateKey(rand.Reader)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	if _, err := newSigner(edwards); err == nil {
		t.Error("an Ed25519 key is taken")
	}
	for algorithm, key := range map[string]crypto.Signer{"RS256": rsaKey, "ES384": p384} {
		signer, err := newSigner(key)
		if err != nil {
			t.Fatal(err)
		}
		token, err := mint(signer, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"}}, "c")
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := jose.ParseSigned(string(token))
		if err != nil {
			t.Fatal(err)
		}
		claims, err := parsed.Verify(key.Public())
		if header := parsed.Signatures[0].Header; err != nil || header.Algorithm != algorithm || header.KeyID == "" || !strings.Contains(string(claims), `"sub":"system:serviceaccount:a:b"`) {
			t.Errorf("%s: header %+v, claims %s, error %v", algorithm, header, claims, err)
		}
	}
}
