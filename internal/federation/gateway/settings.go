package gateway

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// Settings say where the gateway listens.
type Settings struct {
	// Listen is the address, such as :8443, at which agents connect; empty for none: --gateway-listen.
	Listen string `json:"listen,omitempty"`
	// Advertise is where the hub's other processes reach this one: --gateway-advertise; the address of listen, or this machine's with its port.
	Advertise string `json:"advertise,omitempty"`
	// CertificateLifetime is how long an agent's certificate lasts. It is renewed after a fifth of that; 2160h.
	CertificateLifetime metav1.Duration `json:"certificateLifetime,omitzero"`
}

// shortestLifetime leaves a second for each fifth, since certificates count whole ones.
const shortestLifetime = 5 * time.Second

// Validate checks the settings.
func (s Settings) Validate() error {
	if lifetime := s.CertificateLifetime.Duration; lifetime != 0 && lifetime < shortestLifetime {
		return fmt.Errorf("certificateLifetime must be at least %v", shortestLifetime)
	}
	if s.Listen != "" {
		_, port, splitErr := net.SplitHostPort(s.Listen)
		if number, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil || number == 0 {
			return fmt.Errorf("listen (--gateway-listen): %q is not HOST:PORT or :PORT", s.Listen)
		}
	}
	if s.Advertise != "" {
		if err := tunnel.CheckGateways([]string{s.Advertise}); err != nil {
			return fmt.Errorf("advertise (--gateway-advertise): %w", err)
		}
	}
	return nil
}

// advertised checks that the process can listen, and returns the address at which others then reach it.
func (s Settings) advertised() (string, error) {
	if s.Listen == "" {
		return "", errors.New("it needs --gateway-listen")
	}
	listener, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return "", fmt.Errorf("--gateway-listen: %w", err)
	}
	defer listener.Close()
	if s.Advertise != "" {
		return s.Advertise, nil
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		if address.IP, err = utilnet.ChooseHostInterface(); err != nil {
			return "", fmt.Errorf("find this machine's address: %w; pass --gateway-advertise", err)
		}
	}
	return address.String(), nil
}
