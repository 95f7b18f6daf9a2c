package tunnel

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// ServerName is in the gateway's certificate, whatever its address.
	ServerName = "gateway.flyball.invalid"
	// Protocol is the name of this version in TLS's negotiation.
	Protocol = "flyball-tunnel/1"
	// GreetingTimeout bounds all that comes before the end of the Answer.
	GreetingTimeout = 10 * time.Second

	pingPeriod  = 5 * time.Second
	pingTimeout = 8 * time.Second
)

// Purpose is what a connection is for.
type Purpose string

// The purposes.
const (
	Enrol Purpose = "enrol"
	Renew Purpose = "renew"
	Serve Purpose = "serve"
	Reach Purpose = "reach"
)

// Hello opens a connection.
type Hello struct {
	Purpose Purpose `json:"purpose"`
	Member  string  `json:"member"`
	// Token is for Enrol.
	Token string `json:"token,omitempty"`
	// Request is a certificate request in DER, for Enrol and Renew.
	Request []byte `json:"request,omitempty"`
}

// Answer follows a Hello.
type Answer struct {
	Refusal Refusal `json:"refusal,omitempty"`
	// Certificate is in PEM.
	Certificate []byte `json:"certificate,omitempty"`
}

// Refusal is the gateway's reason for ending a connection. It tells a stranger nothing about the members.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// The refusals.
const (
	ErrWrongToken   Refusal = "the token is not this member's"
	ErrTokenExpired Refusal = "the token has expired; run `flyball join --agent` again"
	ErrTokenSpent   Refusal = "the token has been used; run `flyball join --agent` again"
	ErrCertificate  Refusal = "the certificate is not this member's, or no longer is"
	ErrExpired      Refusal = "the certificate has expired; run `flyball join --agent` again"
	ErrRequest      Refusal = "the request is malformed"
	ErrNotConnected Refusal = "its agent is not connected"
	ErrTryAgain     Refusal = "the gateway cannot use the hub's API server; try again"
)

// Send writes a message.
func Send[M Hello | Answer](w io.Writer, message M) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(text) > math.MaxUint16 {
		return fmt.Errorf("a message of %d bytes is too long", len(text))
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...))
	return err
}

// Receive reads a message, and no byte beyond it.
func Receive[M Hello | Answer](r io.Reader) (message M, _ error) {
	var length uint16
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return message, err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return message, err
	}
	err := json.Unmarshal(text, &message)
	return message, err
}

// GatewaySession makes the gateway's end of a tunnel.
func GatewaySession(conn net.Conn) (*yamux.Session, error) {
	return yamux.Client(conn, sessionConfig())
}

// AgentSession makes the agent's end of a tunnel, which is a net.Listener.
func AgentSession(conn net.Conn) (*yamux.Session, error) { return yamux.Server(conn, sessionConfig()) }

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval = pingPeriod
	config.ConnectionWriteTimeout = pingTimeout
	config.StreamOpenTimeout = GreetingTimeout
	config.StreamCloseTimeout = GreetingTimeout
	// One stream carries all the requests of a process, perhaps over a long way.
	config.MaxStreamWindowSize = 4 << 20
	config.AcceptBacklog = 32
	config.LogOutput = io.Discard
	return config
}
