package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// Annotations of a member's Secret. With them, the Secret alone is enough to remove the account.
const (
	accountAnnotation  = "flyball.io/account"
	memberIDAnnotation = "flyball.io/member-id"
)

// accountIn returns the account that a member's Secret names, or "". The Secret may be nil.
func accountIn(secret *corev1.Secret) member.Account {
	if secret == nil {
		return ""
	}
	return member.Account(secret.Annotations[accountAnnotation])
}

// ownRights let an account renew its token, and remove itself.
func ownRights(a member.Account) []rbac.Right {
	accounts := kind.ServiceAccount.Only(kind.Scope{Namespace: member.Namespace})
	return []rbac.Right{
		rbac.May(accounts, rbac.Create).Sub("token").Named(a.ObjectName()),
		rbac.May(accounts, rbac.Get, rbac.Delete).Named(a.ObjectName()),
		rbac.May(kind.ClusterRole, rbac.Get, rbac.Delete).Named(a.RoleName()),
	}
}

// makeAccount applies the account in the member, and puts a kubeconfig with only its token in the Secret.
func makeAccount(
	ctx context.Context, operator *client.Client, a member.Account, access member.Access, kubeconfig *clientcmdapi.Config, secret *corev1.Secret,
) (lifetime time.Duration, _ error) {
	if err := applyAccount(ctx, operator, a.Objects(append(access.Rights(), ownRights(a)...))); err != nil {
		return 0, err
	}
	token, lifetime, err := requestToken(ctx, operator, a)
	if err != nil {
		return 0, err
	}
	server := kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster].DeepCopy()
	// These hold the settings of the operator's plugin.
	server.Extensions = nil
	stored := &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"member": server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"account": {}},
		Contexts:       map[string]*clientcmdapi.Context{"member": {Cluster: "member", AuthInfo: "account"}},
		CurrentContext: "member",
	}
	if err := storeToken(secret, stored, token, lifetime); err != nil {
		return 0, err
	}
	// A new binding takes a moment to hold. A proxy in front of the member may never take the token.
	refused := func(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }
	err = retry.OnError(wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 8}, refused, func() error {
		_, _, err := reachWith(ctx, stored)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("try the account's token: %w", err)
	}
	return lifetime, nil
}

// applyAccount makes the ServiceAccount the owner of what is in its namespace, and the ClusterRole that of its binding.
// An account cannot delete all of its own grants, so it deletes those two and leaves the rest to the garbage collector.
func applyAccount(ctx context.Context, operator *client.Client, objects []kind.Object) error {
	owners := map[string][]metav1.OwnerReference{}
	for _, obj := range objects {
		gvk := obj.GetObjectKind().GroupVersionKind()
		obj.SetOwnerReferences(owners[obj.GetNamespace()])
		config, err := json.Marshal(obj)
		if err != nil {
			return err
		}
		applied, err := apiOf(operator, obj).Apply(ctx, obj, "flyball", config)
		if err != nil {
			return fmt.Errorf("apply the %s %s in the member: %w", gvk.Kind, obj.GetName(), err)
		}
		if gvk.Kind == "ServiceAccount" || gvk.Kind == "ClusterRole" {
			owners[obj.GetNamespace()] = []metav1.OwnerReference{
				{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: obj.GetName(), UID: applied.GetUID()},
			}
		}
	}
	return nil
}

// apiOf returns the way to an object of a built-in kind, which has its TypeMeta.
func apiOf(c *client.Client, obj kind.Object) client.Objects[kind.Object] {
	gvk := obj.GetObjectKind().GroupVersionKind()
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return client.For(c, kind.Metadata(kind.Resource{GroupVersionResource: resource, Kind: gvk.Kind, Namespaced: obj.GetNamespace() != ""}))
}

// storeToken puts the kubeconfig in the Secret, with the token as its user's.
func storeToken(secret *corev1.Secret, kubeconfig *clientcmdapi.Config, token string, lifetime time.Duration) (err error) {
	for _, user := range kubeconfig.AuthInfos {
		user.Token = token
	}
	now := time.Now().UTC()
	secret.Annotations[issuedAnnotation] = now.Format(time.RFC3339)
	secret.Annotations[expiresAnnotation] = now.Add(lifetime).Format(time.RFC3339)
	secret.Data[member.KubeconfigKey], err = clientcmd.Write(*kubeconfig)
	return err
}
