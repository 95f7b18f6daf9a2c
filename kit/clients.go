package kit

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// ClientBuilder returns the settings from which the named controller makes its clients, as with
// kubernetes.NewForConfig. It sends nothing.
type ClientBuilder func(name string) *rest.Config

// SharedIdentity gives every controller the config's identity, and a user agent that ends in its name.
func SharedIdentity(config *rest.Config) ClientBuilder {
	return func(name string) *rest.Config { return named(rest.CopyConfig(config), name) }
}

func named(config *rest.Config, name string) *rest.Config {
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent()) + "/" + name
	return config
}

// AccountEach gives every controller the ServiceAccount of its name in the namespace. A token is asked
// for at the first request, again before it expires, and again after the server has refused it. An
// account that does not exist then is created.
//
// The config's identity must be allowed to create serviceaccounts and serviceaccounts/token. Stock RBAC
// allows system:kube-controller-manager both, and binds the accounts of kube-system to the
// system:controller:* roles. Any other account has no rights until it is bound to a role.
func AccountEach(config *rest.Config, namespace string) (ClientBuilder, error) {
	issuer := rest.CopyConfig(config)
	// No rate limit applies: every controller asks for a token at its start, and cannot work without it.
	issuer.QPS = -1
	issuer.RateLimiter = nil
	core, err := corev1client.NewForConfig(issuer)
	if err != nil {
		return nil, err
	}
	return func(name string) *rest.Config {
		t := &accountToken{accounts: core.ServiceAccounts(namespace), name: name, lock: make(chan struct{}, 1)}
		own := named(rest.AnonymousClientConfig(config), name)
		own.Wrap(func(next http.RoundTripper) http.RoundTripper { return asAccount{t, next} })
		return own
	}, nil
}

const (
	tokenLife = time.Hour
	// renewalPause is the time between attempts to replace a token that still works.
	renewalPause = 10 * time.Second
)

// accountToken keeps one account's token.
type accountToken struct {
	accounts corev1client.ServiceAccountInterface
	name     string

	// lock guards the fields below. It is a channel so that a request's deadline ends the wait for it.
	lock            chan struct{}
	value           string
	renewAt, expiry time.Time
}

// get returns a valid token. refused is a token that the server has just rejected, or empty.
func (t *accountToken) get(ctx context.Context, refused string) (string, error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	now := time.Now()
	if t.value == refused {
		t.renewAt, t.expiry = now, now
	}
	if now.Before(t.renewAt) && now.Before(t.expiry) {
		return t.value, nil
	}
	issued, err := t.request(ctx)
	switch {
	case err == nil:
		// The server may shorten a token's life. The length is used, not the end, since clocks differ.
		life := time.Duration(*issued.Spec.ExpirationSeconds) * time.Second
		t.value = issued.Status.Token
		t.renewAt = now.Add(life * 4 / 5)
		t.expiry = now.Add(life)
	case time.Now().Before(t.expiry):
		t.renewAt = time.Now().Add(renewalPause)
	default:
		// Not wrapped: a caller would take NotFound here for the answer about the object that it asked for.
		return "", fmt.Errorf("get a token for ServiceAccount %s: %s", t.name, err.Error())
	}
	return t.value, nil
}

func (t *accountToken) request(ctx context.Context) (*authenticationv1.TokenRequest, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife / time.Second))}}
	issued, err := t.accounts.CreateToken(ctx, t.name, request, metav1.CreateOptions{})
	if !apierrors.IsNotFound(err) {
		return issued, err
	}
	_, err = t.accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: t.name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	return t.accounts.CreateToken(ctx, t.name, request, metav1.CreateOptions{})
}

type asAccount struct {
	token *accountToken
	next  http.RoundTripper
}

func (a asAccount) RoundTrip(r *http.Request) (*http.Response, error) {
	token, err := a.token.get(r.Context(), "")
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	r = utilnet.CloneRequest(r)
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := a.next.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// The caller hears of the refusal. If no new token can be had now, its next request tries again.
		_, _ = a.token.get(r.Context(), token)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport to close its connections.
func (a asAccount) WrappedRoundTripper() http.RoundTripper { return a.next }
