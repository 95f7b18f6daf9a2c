package accounttoken

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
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
		parsed, err := jose.ParseSigned(string(token), []jose.SignatureAlgorithm{jose.RS256, jose.ES384})
		if err != nil {
			t.Fatal(err)
		}
		claims, err := parsed.Verify(key.Public())
		if header := parsed.Signatures[0].Header; err != nil || header.Algorithm != algorithm || header.KeyID == "" || !strings.Contains(string(claims), `"sub":"system:serviceaccount:a:b"`) {
			t.Errorf("%s: header %+v, claims %s, error %v", algorithm, header, claims, err)
		}
	}
}

// RSA signatures have no random part, so all of a token follows from its key and its claims.
func TestTokenBytes(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	public, err1 := x509.MarshalPKIXPublicKey(key.Public())
	encode, id := base64.RawURLEncoding.EncodeToString, sha256.Sum256(public)
	header := `{"alg":"RS256","kid":"` + encode(id[:]) + `"}`
	claims := `{"iss":"kubernetes/serviceaccount","kubernetes.io/serviceaccount/namespace":"a","kubernetes.io/serviceaccount/secret.name":"c",` +
		`"kubernetes.io/serviceaccount/service-account.name":"b","kubernetes.io/serviceaccount/service-account.uid":"d","sub":"system:serviceaccount:a:b"}`
	signed := encode([]byte(header)) + "." + encode([]byte(claims))
	digest := sha256.Sum256([]byte(signed))
	signature, err2 := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	signer, err3 := newSigner(key)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	got, err := mint(signer, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", UID: "d"}}, "c")
	if want := signed + "." + encode(signature); err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
