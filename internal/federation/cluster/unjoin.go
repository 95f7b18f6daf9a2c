package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flyball-io/flyball/api/v1alpha1"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/member"
)

// removalTimeout is how long a member is given to delete an account.
const removalTimeout = 10 * time.Second

// Unjoined says what became of a member's account.
type Unjoined struct {
	// Found is false if the hub had neither a Cluster nor a Secret of the name.
	Found bool
	// Account is empty if join made none.
	Account member.Account
	// Deleted, Collectable and Left name the account's objects. The member's garbage collector deletes the Collectable.
	Deleted, Collectable, Left []string
	// Cause says why any are Left.
	Cause error
}

// RemovalCommand returns the command that deletes from a member all that belongs to an account.
func RemovalCommand(a member.Account) string {
	return "kubectl delete deployment,secret,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding -n " + member.Namespace + " -l " + a.Selector()
}

// Unjoin removes a member, the credentials that Join stored, and as much as it can of the account. What runs there stays.
// operator, if not nil, leads to the member with the right to delete all of the account.
func Unjoin(ctx context.Context, hubConfig *rest.Config, name string, operator *clientcmdapi.Config) (Unjoined, error) {
	hub, err := connect(hubConfig)
	if err != nil {
		return Unjoined{}, err
	}
	clusters, secrets := client.For(hub, member.Cluster), client.For(hub, kind.Secret)
	cluster, err := clusters.Get(ctx, "", name)
	if client.IgnoreGone(err) != nil {
		return Unjoined{}, fmt.Errorf("read the Cluster: %w", err)
	}
	secret, err := secrets.Get(ctx, member.Namespace, secretName(name))
	if client.IgnoreGone(err) != nil {
		return Unjoined{}, fmt.Errorf("read the credentials: %w", err)
	}
	if secret != nil && secret.Labels[joinedLabel] != name {
		secret = nil
	}
	result := Unjoined{Found: cluster != nil || secret != nil, Account: accountIn(secret)}
	var remote *client.Client
	if operator != nil && result.Account != "" {
		if remote, err = reachSame(ctx, operator, cluster, secret); err != nil {
			return Unjoined{}, err
		}
	}

	// The Secret goes last, so that a second run can finish the work of one that was cut off.
	if cluster != nil {
		if err := clusters.Delete(ctx, cluster); client.IgnoreGone(err) != nil {
			return Unjoined{}, fmt.Errorf("delete the Cluster: %w", err)
		}
	}
	if secret == nil {
		return result, nil
	}
	if result.Account != "" {
		result.removeAccount(ctx, remote, cluster, secret)
	}
	if err := secrets.Delete(ctx, secret); client.IgnoreGone(err) != nil {
		return Unjoined{}, fmt.Errorf("delete the credentials: %w", err)
	}
	return result, nil
}

// reachSame refuses another cluster than the member, since the hub's account has the same name in each. cluster may be nil.
func reachSame(ctx context.Context, operator *clientcmdapi.Config, cluster *v1alpha1.Cluster, secret *corev1.Secret) (*client.Client, error) {
	kubeconfig, err := currentContext(operator)
	if err != nil {
		return nil, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	remote, id, err := reachWith(ctx, kubeconfig)
	if err != nil {
		return nil, err
	}
	known := []string{secret.Annotations[memberIDAnnotation]}
	if cluster != nil {
		known = append(known, cluster.Spec.ID, cluster.Status.ID)
	}
	if !slices.Contains(known, id) {
		return nil, errors.New("the member's kubeconfig leads to a cluster that has not been seen under this name")
	}
	return remote, nil
}

// removeAccount deletes with the operator's credentials or, if those are nil, with the account's own. cluster may be nil.
func (u *Unjoined) removeAccount(ctx context.Context, operator *client.Client, cluster *v1alpha1.Cluster, secret *corev1.Secret) {
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	hasAgent := storedToken(secret) == nil
	objects := objectsOf(u.Account, hasAgent)
	switch {
	case operator != nil:
		for _, obj := range objects {
			u.delete(ctx, operator, obj)
		}
	case hasAgent:
		u.leave(objects, errors.New("the hub has no credentials for an agent's member"))
	default:
		u.removeSelf(ctx, objects, cluster, secret)
	}
}

// removeSelf deletes the ClusterRole while the Role still allows the last step, which is to delete the ServiceAccount.
func (u *Unjoined) removeSelf(ctx context.Context, objects []kind.Object, cluster *v1alpha1.Cluster, secret *corev1.Secret) {
	if cluster == nil {
		cluster = &v1alpha1.Cluster{}
	}
	config, err := member.Config(cluster, secret)
	var self *client.Client
	if err == nil {
		self, err = connect(config)
	}
	if err != nil {
		u.leave(objects, err)
		return
	}
	ownerGone := map[string]bool{}
	for _, obj := range objects {
		switch k := obj.GetObjectKind().GroupVersionKind().Kind; {
		case k == "ClusterRole" || k == "ServiceAccount":
			ownerGone[obj.GetNamespace()] = u.delete(ctx, self, obj)
		case ownerGone[obj.GetNamespace()]:
			u.Collectable = append(u.Collectable, describe(obj))
		default:
			u.Left = append(u.Left, describe(obj))
		}
	}
}

// objectsOf names an account's objects: the agent's first, then the cluster's, and each owner before what it owns.
func objectsOf(a member.Account, hasAgent bool) (objects []kind.Object) {
	if hasAgent {
		name := metav1.ObjectMeta{Namespace: member.Namespace, Name: a.ObjectName()}
		objects = append(objects,
			&appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: name},
			&corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: name},
		)
	}
	all := a.Objects(ownRights(a))
	for _, namespace := range []string{"", member.Namespace} {
		for _, obj := range all {
			// The namespace may hold more than the account.
			if _, isNamespace := obj.(*corev1.Namespace); !isNamespace && obj.GetNamespace() == namespace {
				objects = append(objects, obj)
			}
		}
	}
	return objects
}

// delete reports whether the object is gone.
func (u *Unjoined) delete(ctx context.Context, remote *client.Client, obj kind.Object) bool {
	api := apiOf(remote, obj)
	stored, err := api.Get(ctx, obj.GetNamespace(), obj.GetName())
	if err == nil {
		err = api.Delete(ctx, stored)
	}
	if client.IgnoreGone(err) != nil {
		u.leave([]kind.Object{obj}, err)
		return false
	}
	u.Deleted = append(u.Deleted, describe(obj))
	return true
}

func (u *Unjoined) leave(objects []kind.Object, cause error) {
	for _, obj := range objects {
		u.Left = append(u.Left, describe(obj))
	}
	if u.Cause == nil {
		u.Cause = cause
	}
}

func describe(obj kind.Object) string {
	return obj.GetObjectKind().GroupVersionKind().Kind + " " + path.Join(obj.GetNamespace(), obj.GetName())
}
