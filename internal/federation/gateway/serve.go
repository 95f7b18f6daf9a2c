package gateway

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// maxGreetings is how many connections may be open that have yet to say who they are. Further ones wait in the kernel.
const maxGreetings = 1024

// listen serves until the claim ends, and returns once every connection has.
func (c *controller) listen(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	greetings := make(chan struct{}, maxGreetings)
	for ctx.Err() == nil {
		err := c.accept(ctx, func(conn net.Conn) {
			greetings <- struct{}{}
			greeted := sync.OnceFunc(func() { <-greetings })
			connections.Go(func() {
				defer greeted()
				c.serve(ctx, conn, greeted)
			})
		})
		if ctx.Err() == nil {
			c.env.Degrade("--gateway-listen", err)
			signal.Sleep(ctx, time.Second, nil)
		}
	}
}

func (c *controller) accept(ctx context.Context, handle func(net.Conn)) error {
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	c.env.Degrade("--gateway-listen", nil)
	c.env.Log().Info("listening for agents", "address", c.Listen, "advertised", c.address)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		handle(conn)
	}
}

// caller is a connection that has sent its Hello.
type caller struct {
	*tls.Conn
	tunnel.Hello
	// certificate is nil if it presented none. TLS has proved only that it has the key.
	certificate *x509.Certificate
	signer      *signer
}

func (c *controller) serve(ctx context.Context, raw net.Conn, greeted func()) {
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	log := c.env.Log().With("from", raw.RemoteAddr().String())
	from, err := c.greet(raw)
	if err != nil {
		log.Debug("dropped a connection", "cause", err)
		return
	}
	greeted()
	switch from.Purpose {
	case tunnel.Enrol:
		err = c.enrol(ctx, from)
	case tunnel.Renew:
		err = c.renew(from)
	case tunnel.Serve:
		err = c.hold(from)
	case tunnel.Reach:
		err = c.reach(from)
	default:
		err = tunnel.ErrRequest
	}
	refusal, refused := errors.AsType[tunnel.Refusal](err)
	if !refused {
		log.Debug("a connection ended", "cause", err)
		return
	}
	_ = from.answer(tunnel.Answer{Refusal: refusal}) // The connection ends either way.
	// An absent agent shows in its member's status.
	if refusal != tunnel.ErrNotConnected && c.refusals.Allow() {
		log.Warn("refused a connection", "member", fmt.Sprintf("%.63s", from.Member), "cause", err)
	}
}

func (c *controller) greet(raw net.Conn) (*caller, error) {
	signer, err := c.currentSigner()
	if err != nil {
		return nil, err
	}
	from := &caller{Conn: tls.Server(raw, signer.server), signer: signer}
	if err := from.SetDeadline(time.Now().Add(tunnel.GreetingTimeout)); err != nil {
		return nil, err
	}
	if from.Hello, err = tunnel.Receive[tunnel.Hello](from.Conn); err != nil {
		return nil, err
	}
	if chain := from.ConnectionState().PeerCertificates; len(chain) > 0 {
		from.certificate = chain[0]
	}
	return from, nil
}

// answer ends the greeting, and with it the deadline.
func (from *caller) answer(a tunnel.Answer) error {
	if err := tunnel.Send(from.Conn, a); err != nil {
		return err
	}
	return from.SetDeadline(time.Time{})
}

func (c *controller) enrol(ctx context.Context, from *caller) error {
	key, err := tunnel.RequestedKey(from.Request)
	if err != nil {
		return err
	}
	cluster, secret, ok := c.lookUp(from.Member)
	if !ok {
		return tunnel.ErrWrongToken
	}
	spent, err := tunnel.Record(secret.Data).Enrol(from.Token, key, time.Now())
	if err != nil {
		return err
	}
	// Of two that bring the same token at once, one meets a conflict.
	written, err := client.For(c.env.Client, member.Credentials).Edit(ctx, secret, func(s *corev1.Secret) { s.Data = spent })
	if err != nil {
		return fmt.Errorf("%w: %w", tunnel.ErrTryAgain, err)
	}
	if written != secret {
		c.env.Event(cluster, corev1.EventTypeNormal, "AgentEnrolled", "an agent has enrolled from "+from.RemoteAddr().String())
		c.env.Log().Info("enrolled an agent", "member", from.Member, "from", from.RemoteAddr().String())
	}
	return c.certify(from, spent.Enrolment(), key)
}

func (c *controller) renew(from *caller) error {
	id, err := c.identify(from.Member, from.certificate)
	if err != nil {
		return err
	}
	key, err := tunnel.RequestedKey(from.Request)
	if err != nil {
		return err
	}
	return c.certify(from, id.Enrolment, key)
}

func (c *controller) certify(from *caller, enrolment string, key *ecdsa.PublicKey) error {
	expires := time.Now().Add(cmp.Or(c.CertificateLifetime.Duration, member.Lifetime))
	certificate, err := from.signer.SignAgent(tunnel.Identity{Member: from.Member, Enrolment: enrolment, Expires: expires}, key)
	if err != nil {
		return err
	}
	return from.answer(tunnel.Answer{Certificate: certificate})
}

// hold keeps an agent's tunnel until it ends.
func (c *controller) hold(from *caller) error {
	if _, err := c.identify(from.Member, from.certificate); err != nil {
		return err
	}
	if err := from.answer(tunnel.Answer{}); err != nil {
		return err
	}
	session, err := tunnel.GatewaySession(from.Conn)
	if err != nil {
		return err
	}
	defer session.Close()
	t := &agentTunnel{conn: from.NetConn(), session: session, certificate: from.certificate}
	c.add(from.Member, t)
	c.env.Log().Info("an agent connected", "member", from.Member, "from", from.RemoteAddr().String())
	// The hub serves nothing in a tunnel, so an agent that opens a stream loses it.
	_, err = session.Accept()
	c.remove(from.Member, t)
	c.env.Wake(loop.Key{Name: from.Member})
	c.env.Log().Info("an agent disconnected", "member", from.Member, "cause", err)
	return nil
}

// reach joins the caller to a stream of the member's tunnel, until either ends.
func (c *controller) reach(from *caller) error {
	_, secret, ok := c.lookUp(from.Member)
	if !ok || !tunnel.Record(secret.Data).Reachable(from.certificate) {
		return tunnel.ErrCertificate
	}
	stream, err := c.open(from.Member)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := from.answer(tunnel.Answer{}); err != nil {
		return err
	}
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{from.Conn, stream}, {stream, from.Conn}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1])
			// Closing a stream would not end a read of it.
			_ = stream.SetDeadline(time.Now())
			_ = from.NetConn().Close()
		})
	}
	copying.Wait()
	return nil
}
