package csrsigner

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	certv1 "k8s.io/api/certificates/v1"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed))
}

func encode(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func spec(signer string, request x509.CertificateRequest, usages string) certv1.CertificateSigningRequestSpec {
	s := certv1.CertificateSigningRequestSpec{SignerName: signer}
	s.Request = []byte(encode("CERTIFICATE REQUEST", must(x509.CreateCertificateRequest(rand.Reader, &request, newKey(0)))))
	for usage := range strings.SplitSeq(usages, ",") {
		s.Usages = append(s.Usages, certv1.KeyUsage(usage))
	}
	return s
}

func mentions(err error, want string) bool {
	return err == nil && want == "" || err != nil && want != "" && strings.Contains(err.Error(), want)
}

func TestWhatEachSignerIssues(t *testing.T) {
	const (
		user, kubelet, serving = certv1.KubeAPIServerClientSignerName, certv1.KubeAPIServerClientKubeletSignerName, certv1.KubeletServingSignerName
		asClient, asServer     = "digital signature,client auth", "digital signature,server auth"
	)
	type request = x509.CertificateRequest
	subject := func(name string, groups ...string) pkix.Name {
		return pkix.Name{CommonName: name, Organization: groups}
	}
	node, host := subject("system:node:a", "system:nodes"), []string{"a"}
	forged := spec(user, request{}, asClient)
	block, _ := pem.Decode(forged.Request)
	block.Bytes[len(block.Bytes)-5] ^= 1
	forged.Request = pem.EncodeToMemory(block)
	for name, tt := range map[string]struct {
		spec    certv1.CertificateSigningRequestSpec
		refusal string
	}{
		"a user":                    {spec(user, request{Subject: subject("u"), DNSNames: host}, "client auth"), ""},
		"a user as a server":        {spec(user, request{}, "client auth,server auth"), `may not include "server auth"`},
		"a user who would sign":     {spec(user, request{}, "client auth,cert sign"), `may not include "cert sign"`},
		"a forged request":          {forged, "verification"},
		"no request":                {certv1.CertificateSigningRequestSpec{SignerName: user}, "not a PEM"},
		"a kubelet":                 {spec(kubelet, request{Subject: node}, asClient+",key encipherment"), ""},
		"a kubelet among masters":   {spec(kubelet, request{Subject: subject("system:node:a", "system:nodes", "system:masters")}, asClient), "organization"},
		"a kubelet as a user":       {spec(kubelet, request{Subject: subject("admin", "system:nodes")}, asClient), "common name"},
		"a kubelet without a name":  {spec(kubelet, request{Subject: subject("system:node:", "system:nodes")}, asClient), "common name"},
		"a kubelet with a host":     {spec(kubelet, request{Subject: node, DNSNames: host}, asClient), "alternative name"},
		"a kubelet with an email":   {spec(kubelet, request{Subject: node, EmailAddresses: []string{"a@example.com"}}, asClient), "alternative name"},
		"a kubelet short of a use":  {spec(kubelet, request{Subject: node}, "client auth"), "must include"},
		"a server":                  {spec(serving, request{Subject: node, IPAddresses: []net.IP{net.IPv6loopback}}, asServer), ""},
		"a server without a host":   {spec(serving, request{Subject: node}, asServer), "needs a DNS name"},
		"a server with a URI":       {spec(serving, request{Subject: node, DNSNames: host, URIs: []*url.URL{{Scheme: "a", Host: "b"}}}, asServer), "no email address or URI"},
		"a server as a client":      {spec(serving, request{Subject: node, DNSNames: host}, asServer+",client auth"), "may not include"},
		"a server among masters":    {spec(serving, request{Subject: subject("system:node:a", "system:masters"), DNSNames: host}, asServer), "organization"},
		"legacy":                    {spec(certrequest.LegacyUnknown, request{}, "any,cert sign"), ""},
		"legacy with a made-up use": {spec(certrequest.LegacyUnknown, request{}, "flying"), "unknown"},
		"someone else's signer":     {spec("example.com/x", request{}, asClient), "not a built-in"},
	} {
		if cert, err := draft(tt.spec, time.Hour, now); !mentions(err, tt.refusal) || err == nil && cert.IsCA {
			t.Errorf("%s: got %v, want %q", name, err, tt.refusal)
		}
	}
}

func caText(seed byte, from, until time.Duration, isCA bool) string {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, NotBefore: now.Add(from), NotAfter: now.Add(until), IsCA: isCA, BasicConstraintsValid: true}
	return encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, newKey(seed).Public(), newKey(seed))))
}

func files(t *testing.T, cert, key string) Files {
	f := Files{CertFile: filepath.Join(t.TempDir(), "ca.crt"), KeyFile: filepath.Join(t.TempDir(), "ca.key")}
	for path, text := range map[string]string{f.CertFile: cert, f.KeyFile: key} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

var keyText = encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(newKey(1))))

func TestLoad(t *testing.T) {
	good, expired, other := caText(1, -time.Hour, time.Hour, true), caText(1, -time.Hour, 0, true), caText(2, -time.Hour, time.Hour, true)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, tt := range map[string]struct{ cert, key, want string }{
		"saved on Windows":    {windows(good), windows(keyText), ""},
		"a commented bundle":  {"# Old\n" + expired + other + good, keyText, ""},
		"both in one file":    {keyText + good, good + keyText, ""},
		"another key":         {other, keyText, "does not match"},
		"expired":             {expired, keyText, "expired at 2030-01-01"},
		"not yet valid":       {caText(1, time.Hour, 2*time.Hour, true), keyText, "not valid until"},
		"not a CA":            {caText(1, -time.Hour, time.Hour, false), keyText, "not a CA"},
		"no certificate":      {"", keyText, "ca.crt"},
		"the wrong way round": {good, good, "ca.key"},
	} {
		if _, err := files(t, tt.cert, tt.key).load(now); !mentions(err, tt.want) {
			t.Errorf("%s: got %v, want %q", name, err, tt.want)
		}
	}
}

func TestLifeIsTheLeastOfThree(t *testing.T) {
	const day = 24 * time.Hour
	for _, tt := range []struct{ setting, asked, ca, want time.Duration }{
		{day, 0, 9 * day, day - backdate},
		{day, 2 * day, 9 * day, day - backdate},
		{day, 10 * time.Minute, 9 * day, 10 * time.Minute},
		{day, 2 * time.Hour, time.Hour, time.Hour},
	} {
		s := spec(certv1.KubeAPIServerClientSignerName, x509.CertificateRequest{}, "client auth")
		if tt.asked > 0 {
			s.ExpirationSeconds = new(int32(tt.asked / time.Second))
		}
		ca := must(files(t, caText(1, -day, tt.ca, true), keyText).load(now))
		block, _ := pem.Decode(must(ca.issue(*must(draft(s, tt.setting, now)))))
		if cert := must(x509.ParseCertificate(block.Bytes)); cert.NotAfter.Sub(now) != tt.want || now.Sub(cert.NotBefore) != backdate {
			t.Errorf("%+v: valid from %v to %v", tt, cert.NotBefore, cert.NotAfter)
		}
	}
}
