// Package bootstrapsigner signs the cluster's public description with each bootstrap token, so that a
// node which holds nothing but a token can trust it.
package bootstrapsigner

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/util/secrets"

	"github.com/flyball-io/flyball/internal/core/identity/internal/bootstraptoken"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
)

var (
	infoKey     = loop.Key{Namespace: metav1.NamespacePublic, Name: api.ConfigMapClusterInfo}
	clusterInfo = kind.ConfigMap.Only(kind.Scope{Namespace: infoKey.Namespace, Fields: "metadata.name=" + infoKey.Name})
)

// Controller keeps one signature in kube-public/cluster-info for each token that may sign.
var Controller = loop.Controller{
	Name: "bootstrap-signer-controller", Aliases: []string{"bootstrapsigner"}, Account: "bootstrap-signer", Queue: "bootstrap_signer_queue",
	Family: loop.Core, Partition: loop.Singleton, OptIn: true,
	Summary: "Signs cluster-info with each bootstrap token",
	Watches: []loop.Watch{loop.Self(clusterInfo), loop.On(bootstraptoken.Kind, controller.tokenChanged)},
	Rights:  []rbac.Right{rbac.May(clusterInfo, rbac.Update).Named(infoKey.Name)},
	New:     func(env *loop.Env) (loop.Syncer, error) { return controller{env}, nil },
}

type controller struct{ env *loop.Env }

func (controller) tokenChanged(change loop.Change[*corev1.Secret]) { change.Wake(infoKey) }

func (c controller) Sync(ctx context.Context, key loop.Key) error {
	info, ok := loop.Cached(c.env, clusterInfo).Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	data, nextExpiry := sign(info.Data, loop.Cached(c.env, bootstraptoken.Kind).All(), time.Now())
	if nextExpiry > 0 {
		c.env.WakeAfter(key, nextExpiry)
	}
	if maps.Equal(data, info.Data) {
		return nil
	}
	info = info.DeepCopy()
	info.Data = data
	if _, err := client.Updating(c.env.Client, clusterInfo).Update(ctx, info); err != nil {
		return fmt.Errorf("store the signatures: %w", err)
	}
	loop.Log(ctx).Info("brought the signatures in step with the tokens")
	return nil
}

// sign returns the data with exactly the signatures that it should have, and how long until the first expires (0 for never).
func sign(data map[string]string, tokens []*corev1.Secret, now time.Time) (signed map[string]string, nextExpiry time.Duration) {
	kubeconfig, ok := data[api.KubeConfigKey]
	if !ok {
		return data, 0
	}
	signed = maps.Clone(data)
	maps.DeleteFunc(signed, func(key, _ string) bool { return strings.HasPrefix(key, api.JWSSignatureKeyPrefix) })
	for _, token := range tokens {
		id, named := secrets.ParseName(token.Name)
		secret := secrets.GetData(token, api.BootstrapTokenSecretKey)
		left, expired := secrets.GetExpiration(token, now)
		wellFormed := named && secrets.GetData(token, api.BootstrapTokenIDKey) == id && secret != ""
		if !wellFormed || expired || token.DeletionTimestamp != nil || secrets.GetData(token, api.BootstrapTokenUsageSigningKey) != "true" {
			continue
		}
		signed[api.JWSSignatureKeyPrefix+id] = signature(kubeconfig, id, secret)
		nextExpiry = reconcile.Sooner(nextExpiry, left)
	}
	return signed, nextExpiry
}

// signature returns a JWS without its content (RFC 7515, appendix F). kubeadm compares it byte for byte with one
// of its own. go-jose cannot make it, since it refuses keys as short as a token's secret.
func signature(content, id, secret string) string {
	encode := base64.RawURLEncoding.EncodeToString
	// An ID is letters and digits, which JSON takes as they are.
	header := encode([]byte(`{"alg":"HS256","kid":"` + id + `"}`))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(header + "." + encode([]byte(content))))
	return header + ".." + encode(mac.Sum(nil))
}
