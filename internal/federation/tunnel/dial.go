package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

const (
	maxGateways = 16
	// standbyTries is how often an address is tried that refuses or drops the connection. A load balancer may have led to a standby.
	standbyTries = 12
)

// CheckGateways refuses a list of addresses that cannot be dialled.
func CheckGateways(addresses []string) error {
	if len(addresses) == 0 || len(addresses) > maxGateways {
		return fmt.Errorf("give 1 to %d addresses at which the hub's --gateway-listen can be reached", maxGateways)
	}
	for _, address := range addresses {
		host, port, splitErr := net.SplitHostPort(address)
		number, portErr := strconv.ParseUint(port, 10, 16)
		validHost := net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(host)) == 0
		if splitErr != nil || portErr != nil || number == 0 || !validHost {
			return fmt.Errorf("%q is not HOST:PORT, in lower case", address)
		}
	}
	return nil
}

// Dialer calls a hub's gateway.
type Dialer struct {
	Gateways []string
	config   *tls.Config
}

// NewDialer trusts the authority in the key ca.crt of a Secret's data. It presents tls.crt, if there is one.
func NewDialer(gateways []string, data map[string][]byte) (*Dialer, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS13, ServerName: ServerName, NextProtos: []string{Protocol}, RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(data[AuthorityKey]) {
		return nil, errors.New("the key ca.crt holds no certificate")
	}
	if len(data[corev1.TLSCertKey]) > 0 {
		pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return nil, errors.New("the keys tls.crt and tls.key do not hold a certificate and its key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &Dialer{Gateways: gateways, config: config}, nil
}

// Dial greets the first gateway that can be reached. If that refuses, the error is a Refusal.
func (d *Dialer) Dial(ctx context.Context, hello Hello) (net.Conn, Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, GreetingTimeout)
	defer cancel()
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, Answer{}, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer, err := greet(conn, hello)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, Answer{}, err
	}
	return conn, answer, nil
}

func greet(conn net.Conn, hello Hello) (Answer, error) {
	if err := Send(conn, hello); err != nil {
		return Answer{}, fmt.Errorf("greet the gateway: %w", err)
	}
	answer, err := Receive[Answer](conn)
	if err != nil {
		return Answer{}, fmt.Errorf("read the gateway's answer: %w", err)
	}
	if answer.Refusal != "" {
		return Answer{}, answer.Refusal
	}
	return answer, nil
}

// connect tries the addresses side by side, so that one that is silent delays no other.
func (d *Dialer) connect(ctx context.Context) (net.Conn, error) {
	if len(d.Gateways) == 0 {
		return nil, errors.New("its agent has yet to connect to the hub's --gateway-listen")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(d.Gateways))
	for _, address := range d.Gateways {
		go func() {
			conn, err := d.connectTo(ctx, address)
			if err != nil {
				failed <- fmt.Errorf("reach the gateway at %s: %w", address, err)
				return
			}
			select {
			case connected <- conn:
			case <-ctx.Done():
				_ = conn.Close()
				failed <- ctx.Err()
			}
		}()
	}
	var failures []error
	for range d.Gateways {
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			failures = append(failures, err)
		}
	}
	return nil, errors.Join(failures...)
}

func (d *Dialer) connectTo(ctx context.Context, address string) (conn net.Conn, err error) {
	for range standbyTries {
		conn, err = (&tls.Dialer{Config: d.config}).DialContext(ctx, "tcp", address)
		standby := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)
		if !standby {
			break
		}
	}
	return conn, err
}

// Config returns the settings for reaching a member's API server through its agent.
func (d *Dialer) Config(member string) *rest.Config {
	transport := &http.Transport{
		Protocols:       HTTP2(),
		HTTP2:           &http.HTTP2Config{SendPingTimeout: pingPeriod, PingTimeout: pingTimeout},
		IdleConnTimeout: 90 * time.Second,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, _, err := d.Dial(ctx, Hello{Purpose: Reach, Member: member})
			return conn, err
		},
	}
	// The host is never resolved. It names the member in errors and metrics.
	return &rest.Config{Host: "http://" + member + ".agent.invalid", Transport: transport}
}

// HTTP2 is what a tunnel's streams carry. The connections under them are encrypted.
func HTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}
