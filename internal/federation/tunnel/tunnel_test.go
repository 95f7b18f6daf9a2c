package tunnel

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newAuthority() *Authority {
	return must(ParseAuthority(&corev1.Secret{Data: must(NewAuthority())}))
}

func TestATokenIsSpentOnOneKey(t *testing.T) {
	now := time.Now()
	token, fresh, err := newAuthority().Invite("edge", now.Add(time.Hour))
	first, _, firstErr := newKey()
	second, _, secondErr := newKey()
	if err := errors.Join(err, firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	spent := must(fresh.Enrol(token, &first.PublicKey, now))
	if fresh.Enrolment() != "" || spent.Enrolment() == "" {
		t.Fatalf("the enrolment was %q and is %q", fresh.Enrolment(), spent.Enrolment())
	}
	enrol := func(r Record, token string, after time.Duration, sameKey bool) error {
		key := second
		if sameKey {
			key = first
		}
		_, err := r.Enrol(token, &key.PublicKey, now.Add(after))
		return err
	}
	for name, tt := range map[string]struct{ got, want error }{
		"the same key again":       {enrol(spent, token, 0, true), nil},
		"the same key, too late":   {enrol(spent, token, time.Hour, true), ErrTokenExpired},
		"another key":              {enrol(spent, token, 0, false), ErrTokenSpent},
		"too late":                 {enrol(fresh, token, time.Hour, true), ErrTokenExpired},
		"the stored hash as token": {enrol(fresh, string(fresh[tokenHashKey]), 0, true), ErrWrongToken},
		"no record and no token":   {enrol(nil, "", 0, true), ErrWrongToken},
	} {
		if !errors.Is(tt.got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, tt.got, tt.want)
		}
	}
}

func TestARequestMustProveItsKey(t *testing.T) {
	_, key, err := newKey()
	request := must(NewRequest(must(key, err)))
	must(RequestedKey(request))
	request[len(request)-1]++
	for _, bad := range [][]byte{nil, request} {
		if _, err := RequestedKey(bad); !errors.Is(err, ErrRequest) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMessageLeavesWhatFollowsIt(t *testing.T) {
	var stream bytes.Buffer
	if err := Send(&stream, Hello{Token: strings.Repeat("x", 1<<16)}); err == nil {
		t.Error("a message past the limit was sent")
	}
	if err := Send(&stream, Answer{Refusal: ErrRequest}); err != nil {
		t.Fatal(err)
	}
	stream.WriteString("rest")
	if answer := must(Receive[Answer](&stream)); answer.Refusal != ErrRequest || stream.String() != "rest" {
		t.Errorf("got %+v, and then %q", answer, &stream)
	}
}

func TestCheckGateways(t *testing.T) {
	for addresses, good := range map[string]bool{
		"hub.example.com:8443 192.0.2.1:1 [2001:db8::1]:443": true,
		"": false, "hub": false, ":8443": false, "hub:0": false, "hub:65536": false, "https://hub:8443": false, "$(x):1": false,
		strings.Repeat("hub:1 ", 17): false,
	} {
		if err := CheckGateways(strings.Fields(addresses)); (err == nil) != good {
			t.Errorf("%q: %v", addresses, err)
		}
	}
}

// listen drops the first connections, as a load balancer does that has led to a standby, and welcomes the rest.
func listen(t *testing.T, config *tls.Config, drop int) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if drop--; drop < 0 {
				secure := tls.Server(conn, config)
				if _, err := Receive[Hello](secure); err == nil && Send(secure, Answer{}) == nil {
					_, _ = io.Copy(io.Discard, secure)
				}
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestDialFindsTheGateway(t *testing.T) {
	authority := newAuthority()
	own := must(authority.ServerConfig())
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()

	// An agent holds a certificate of the same authority, for a name that it may be able to choose.
	key, keyPEM, err := newKey()
	certificate := must(authority.SignAgent(Identity{Member: ServerName, Enrolment: "e", Expires: time.Now().Add(time.Hour)}, must(key, err).Public()))
	asAgent := own.Clone()
	asAgent.Certificates = []tls.Certificate{must(tls.X509KeyPair(certificate, keyPEM))}

	for name, tt := range map[string]struct {
		gateways []string
		reached  bool
	}{
		"past standbys":          {[]string{listen(t, own, 5)}, true},
		"beside a silent one":    {[]string{silent.Addr().String(), listen(t, own, 0)}, true},
		"another hub's":          {[]string{listen(t, must(newAuthority().ServerConfig()), 0)}, false},
		"an agent posing as one": {[]string{listen(t, asAgent, 0)}, false},
	} {
		conn, _, err := must(NewDialer(tt.gateways, map[string][]byte{AuthorityKey: authority.PEM()})).Dial(t.Context(), Hello{})
		_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if (err == nil) != tt.reached || distrusted == tt.reached {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}
