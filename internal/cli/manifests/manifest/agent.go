package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/agent"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/internal/federation/tunnel"
)

// invitedAnnotation changes with each token, so that applying it restarts the agent.
const invitedAnnotation = "flyball.io/token-expires"

// Agent says how a member's agent is to run.
type Agent struct {
	cluster.Invitation
	Member string
	Access member.Access
	// Image has flyball as its entry point.
	Image string
}

// Objects returns all that the member needs, in an order that can be applied.
func (a Agent) Objects() []kind.Object {
	name := meta(string(a.Account), member.Namespace, a.Account.ObjectName())
	secret := &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: name,
		Data: map[string][]byte{tunnel.AuthorityKey: a.Authority, agent.TokenKey: []byte(a.Token)},
	}
	deployment := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: name,
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: name.Labels}, Template: a.pod(name)},
	}
	return append(a.Account.Objects(append(a.Access.Rights(), agent.Rights(secret.Name)...)), secret, deployment)
}

// pod is spread over the Nodes, since the hub takes a member whose agent is down for lost.
func (a Agent) pod(name metav1.ObjectMeta) corev1.PodTemplateSpec {
	args := []string{"agent", "--member=" + a.Member, "--secret=" + name.Name}
	for _, address := range a.Gateways {
		args = append(args, "--gateway="+address)
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: name.Labels, Annotations: map[string]string{invitedAnnotation: a.Expires.UTC().Format(metav1.RFC3339Micro)}},
		Spec: corev1.PodSpec{
			ServiceAccountName: name.Name,
			NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
			SecurityContext:    Deployment{}.securityContext(),
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{MatchLabels: name.Labels},
			}},
			Containers: []corev1.Container{{
				Name: "agent", Image: a.Image, Args: args, SecurityContext: confined(),
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
				}},
			}},
		},
	}
}
