package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// The life of the token in a member's Secret. Both times are on the clock of whoever stored it, so the member's does not matter.
const (
	issuedAnnotation  = "flyball.io/token-issued"
	expiresAnnotation = "flyball.io/token-expires"
)

// shortestLifetime is the least that an API server gives. A member that claimed less could keep the hub writing.
const shortestLifetime = 10 * time.Minute

// accountToken is the token in one version of a member's Secret.
type accountToken struct {
	secret           *corev1.Secret
	renewAt, expires time.Time
	// failing means that the last attempt to renew it failed.
	failing bool
}

// storedToken returns nil for a Secret without an account's token. The Secret may be nil.
// Times that cannot be read make the renewal due.
func storedToken(secret *corev1.Secret) *accountToken {
	if accountIn(secret) == "" || len(secret.Data[member.KubeconfigKey]) == 0 {
		return nil
	}
	issued, issuedErr := time.Parse(time.RFC3339, secret.Annotations[issuedAnnotation])
	expires, expiresErr := time.Parse(time.RFC3339, secret.Annotations[expiresAnnotation])
	if issuedErr != nil || expiresErr != nil {
		return &accountToken{secret: secret}
	}
	return &accountToken{secret: secret, renewAt: member.RenewalTime(issued, expires), expires: expires}
}

// expiry returns nil if it is unknown. The token may be nil.
func (t *accountToken) expiry() *metav1.Time {
	if t == nil || t.expires.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.expires.Local()))
}

// expired takes a nil token for one that lasts.
func (t *accountToken) expired() bool { return t.expiry() != nil && time.Now().After(t.expires) }

// requestToken returns a new token of the account, and how long the member lets it last.
func requestToken(ctx context.Context, remote *client.Client, a member.Account) (token string, lifetime time.Duration, _ error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(member.Lifetime.Seconds()))}}
	answer := &authenticationv1.TokenRequest{}
	err := remote.Conn.Request(http.MethodPost, kind.ServiceAccount.Source(), member.Namespace, a.ObjectName()).
		SubResource("token").Body(request).Do(ctx).Into(answer)
	if err != nil {
		return "", 0, fmt.Errorf("ask the member for a token: %w", err)
	}
	// A server that caps lifetimes answers with the one that it gave.
	lifetime = time.Duration(ptr.Deref(answer.Spec.ExpirationSeconds, 0)) * time.Second
	if answer.Status.Token == "" || lifetime < shortestLifetime {
		return "", 0, fmt.Errorf("the member gave no token that lasts %v", shortestLifetime)
	}
	return answer.Status.Token, min(lifetime, member.Lifetime), nil
}

// renewToken replaces the token of a ready member, if that is due. A failure is tried again after a probe period.
func (c *controller) renewToken(ctx context.Context, cluster *v1alpha1.Cluster, ready metav1.Condition) {
	p := c.probers.Get(cluster.Name)
	if p == nil || ready.Status != metav1.ConditionTrue {
		return
	}
	subject := "token of " + cluster.Name
	if p.token == nil || time.Now().Before(p.token.renewAt) {
		if p.token == nil || !p.token.failing {
			c.env.Degrade(subject, nil)
		}
		return
	}
	p.token.renewAt = time.Now().Add(c.Period)
	err := c.replaceToken(ctx, p)
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		loop.Log(ctx).Info("renewed the token")
	} else if !p.token.failing {
		c.env.Event(cluster, corev1.EventTypeWarning, "TokenNotRenewed", err.Error())
	}
	p.token.failing = err != nil
	c.env.Degrade(subject, err)
}

func (c *controller) replaceToken(ctx context.Context, p *prober) error {
	old := p.token.secret
	kubeconfig, err := clientcmd.Load(old.Data[member.KubeconfigKey])
	if err != nil {
		return errors.New("the key kubeconfig does not hold a kubeconfig")
	}
	renewed := old.DeepCopy()
	err = p.remote.Client.Effect(ctx, rbac.Create, "a token of "+accountIn(old).ObjectName(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		token, lifetime, err := requestToken(ctx, p.remote.Client, accountIn(old))
		if err != nil {
			return err
		}
		return storeToken(renewed, kubeconfig, token, lifetime)
	})
	if err != nil {
		return err
	}
	// The old token stays good until it expires, so nothing is lost if this fails.
	_, err = client.For(c.env.Client, member.Credentials).Edit(ctx, old, func(s *corev1.Secret) {
		s.Annotations = renewed.Annotations
		s.Data = renewed.Data
	})
	if client.IgnoreGone(err) != nil {
		return fmt.Errorf("store the new token: %w", err)
	}
	return nil
}
