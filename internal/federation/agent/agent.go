// Package agent is a member's end of its tunnel to the hub. Package tunnel describes the protocol.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/engine/backoff"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// Options say which member an agent serves, and to which hub.
type Options struct {
	Member   string
	Gateways []string
	// Secret, in the member's flyball-system, has the hub's authority and the token. The agent keeps its key and certificate there.
	Secret string
	// REST leads to the member's API server. The hub gets the rights of its credentials.
	REST *rest.Config
	Log  *slog.Logger
}

// Rights are what an agent needs for itself.
func Rights(secret string) []rbac.Right {
	return []rbac.Right{rbac.May(member.Credentials, rbac.Get, rbac.Patch).Named(secret)}
}

// reconnect stays below the time in which a member's probes make it unready.
var reconnect = backoff.Doubling{First: 100 * time.Millisecond, Last: 4 * time.Second}

type agent struct {
	Options
	secrets client.Objects[*corev1.Secret]
	proxy   *proxy
	// lastWarning is not logged again.
	lastWarning map[string]string
}

// Run keeps a tunnel to the hub until ctx ends. It fails only for options that can never work.
func Run(ctx context.Context, opts Options) error {
	conn, err := wire.Dial(opts.REST)
	if err != nil {
		return err
	}
	a := &agent{Options: opts, secrets: client.For(client.New(client.Options{Conn: conn, Controller: "agent"}), kind.Secret), lastWarning: map[string]string{}}
	if a.proxy, err = newProxy(opts.REST, opts.Log); err != nil {
		return err
	}
	for pause := time.Duration(0); signal.Sleep(ctx, wait.Jitter(pause, 0.25), nil); {
		began := time.Now()
		err := a.connect(ctx)
		if err == nil || time.Since(began) > 2*tunnel.GreetingTimeout {
			pause = 0
		}
		if err != nil && ctx.Err() == nil {
			a.warn("no tunnel to the hub", err)
			pause = reconnect.Next(pause)
		}
	}
	return nil
}

// connect serves one tunnel. It returns nil if it ended that for a new certificate.
func (a *agent) connect(ctx context.Context) error {
	id, err := a.refresh(ctx)
	if id == nil {
		return err
	}
	// The certificate that it has may still be good.
	a.warn("no new certificate", err)
	dialer, err := tunnel.NewDialer(a.Gateways, id.secret.Data)
	if err != nil {
		return fmt.Errorf("the Secret %s: %w", a.Secret, err)
	}
	conn, _, err := dialer.Dial(ctx, tunnel.Hello{Purpose: tunnel.Serve, Member: a.Member})
	if err != nil {
		return err
	}
	session, err := tunnel.AgentSession(conn)
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	a.warn("no tunnel to the hub", nil)
	a.Log.Info("connected", "gateway", conn.RemoteAddr().String(), "certificateExpires", id.certificate.NotAfter)

	serving, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		err := a.proxy.serve(serving, session)
		stop()
		ended <- err
	}()
	renewed := a.awaitRenewal(serving, id)
	stop()
	if err := <-ended; !renewed {
		return fmt.Errorf("the tunnel ended: %w", err)
	}
	return nil
}

// awaitRenewal reports whether the Secret has come to hold another certificate before ctx ended.
func (a *agent) awaitRenewal(ctx context.Context, inUse *identity) bool {
	retry := backoff.Doubling{First: time.Second, Last: 10 * time.Minute}
	for pause := retry.First; signal.Sleep(ctx, max(pause, time.Until(inUse.renewAt())), nil); pause = retry.Next(pause) {
		id, err := a.refresh(ctx)
		if id != nil && !id.certificate.Equal(inUse.certificate) {
			return true
		}
		if ctx.Err() == nil {
			a.warn("no new certificate", err)
		}
	}
	return false
}

// warn logs a failure once for as long as it stays the same. A nil one ends it.
func (a *agent) warn(message string, cause error) {
	if cause == nil {
		delete(a.lastWarning, message)
		return
	}
	if a.lastWarning[message] != cause.Error() {
		a.lastWarning[message] = cause.Error()
		a.Log.Warn(message, "cause", cause)
	}
}
