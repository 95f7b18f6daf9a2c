package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// Inviting describes a member that is to join with an agent.
type Inviting struct {
	Name string
	// Labels are added to those that the Cluster has.
	Labels map[string]string
	// Gateways may be empty for a member that has some.
	Gateways      []string
	TokenLifetime time.Duration
}

// Invitation is what the member's agent needs to enrol.
type Invitation struct {
	Account  member.Account
	Gateways []string
	// Authority is the certificate, in PEM, by which the agent knows the gateway.
	Authority []byte
	Token     string
	Expires   time.Time
}

// Invite adds a member that will dial the hub, or gives one a new token. An agent that has enrolled works on until that is used.
func Invite(ctx context.Context, hubConfig *rest.Config, in Inviting) (Invitation, error) {
	cluster, secret, err := newMember(in.Name, in.Labels)
	if err != nil {
		return Invitation{}, err
	}
	hub, err := readHub(ctx, hubConfig, in.Name)
	if err != nil {
		return Invitation{}, err
	}
	cluster.Spec.Agent = &v1alpha1.Agent{Gateways: in.Gateways}
	secret.Annotations = map[string]string{accountAnnotation: string(hub.account())}
	if old := hub.joined; old != nil {
		if old.Spec.Agent == nil {
			return Invitation{}, errors.New("it has joined without an agent; unjoin it first")
		}
		if len(in.Gateways) == 0 {
			cluster.Spec.Agent = old.Spec.Agent
		}
		// Manifests that are applied to the wrong cluster must not make that the member.
		cluster.Spec.ID = cmp.Or(old.Spec.ID, old.Status.ID)
	}
	if err := tunnel.CheckGateways(cluster.Spec.Agent.Gateways); err != nil {
		return Invitation{}, fmt.Errorf("--gateway: %w", err)
	}
	if err := prepareHub(ctx, hub.Client, hubConfig); err != nil {
		return Invitation{}, fmt.Errorf("prepare the hub: %w", err)
	}
	authority, err := ensureAuthority(ctx, hub.Client)
	if err != nil {
		return Invitation{}, fmt.Errorf("the Secret %s/%s: %w", member.Namespace, tunnel.AuthoritySecret, err)
	}
	invitation := Invitation{
		Account: hub.account(), Gateways: cluster.Spec.Agent.Gateways, Authority: authority.PEM(), Expires: time.Now().Add(in.TokenLifetime),
	}
	if invitation.Token, secret.Data, err = authority.Invite(in.Name, invitation.Expires); err != nil {
		return Invitation{}, err
	}
	return invitation, hub.store(ctx, cluster, secret)
}

// ensureAuthority returns the hub's authority, which the first invitation makes.
func ensureAuthority(ctx context.Context, hub *client.Client) (*tunnel.Authority, error) {
	secrets := client.For(hub, kind.Secret)
	data, err := tunnel.NewAuthority()
	if err != nil {
		return nil, err
	}
	name := metav1.ObjectMeta{Namespace: member.Namespace, Name: tunnel.AuthoritySecret}
	secret, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: name, Type: corev1.SecretTypeTLS, Data: data})
	if apierrors.IsAlreadyExists(err) {
		secret, err = secrets.Get(ctx, name.Namespace, name.Name)
	}
	if err != nil {
		return nil, err
	}
	return tunnel.ParseAuthority(secret)
}
