package manifest

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Deployment says how one slice is to run.
type Deployment struct {
	Slice loop.Slice
	// Config is the text of a config file that has the slice, and passes ValidateConfig.
	Config []byte
	// Image has flyball as its entry point.
	Image string
	// Replicas of 0 means one for each shard, and at least a standby.
	Replicas int32
	Mounts   []config.Mount
	Values   Values
}

const nameLabel = "app.kubernetes.io/name"

// labels are also the selector of a slice's Deployment, which no upgrade can change.
func labels(slice string) map[string]string {
	return map[string]string{nameLabel: "flyball", rbac.SliceLabel: slice}
}

func meta(slice, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels(slice)}
}

func (d Deployment) meta() metav1.ObjectMeta {
	return meta(d.Slice.Name, rbac.Namespace, rbac.Account(d.Slice.Name))
}

func (d Deployment) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: labels(d.Slice.Name)}
}

func (d Deployment) replicas() int32 {
	return cmp.Or(d.Replicas, int32(max(2, d.Slice.Shards)))
}

// Objects returns what runs the slice, given its account and roles. No object is shared with another
// slice, so that each can be deployed and removed alone. What the pods need comes before the Deployment.
func (d Deployment) Objects() []kind.Object {
	objects := []kind.Object{d.flowSchema()}
	if d.Values.priorityClass() != "" {
		objects = append(objects, d.quota())
	}
	objects = append(objects, d.budget(), d.deployment())
	return append(objects, d.monitor()...)
}

// AnnotateAccount gives the slice's ServiceAccount, which is among the objects, the annotations of its values.
func (d Deployment) AnnotateAccount(objects []kind.Object) {
	if d.Values.ServiceAccount == nil {
		return
	}
	for _, object := range objects {
		account, ok := object.(*corev1.ServiceAccount)
		if ok && account.Namespace == rbac.Namespace && account.Name == rbac.Account(d.Slice.Name) {
			account.Annotations = d.Values.ServiceAccount.Annotations
		}
	}
}

func (d Deployment) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: d.meta(),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(d.replicas()),
			Selector: d.selector(),
			// The slice may run the very controller that rolls it out, so no pod goes before its successor is ready.
			Strategy: appsv1.DeploymentStrategy{
				Type:          appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromInt32(1))},
			},
			Template: d.pod(rbac.Account(d.Slice.Name)),
		},
	}
}

// flowSchema gives the slice's Lease requests the API server's priority level for leader election,
// where they do not queue behind the slice's own work.
func (d Deployment) flowSchema() *flowcontrolv1.FlowSchema {
	namespaces := []string{claim.DefaultNamespace}
	for _, in := range d.Slice.Incumbents {
		namespaces = append(namespaces, in.Namespace)
	}
	slices.Sort(namespaces)
	account := rbac.Account(d.Slice.Name)
	return &flowcontrolv1.FlowSchema{
		TypeMeta:   metav1.TypeMeta{APIVersion: flowcontrolv1.SchemeGroupVersion.String(), Kind: "FlowSchema"},
		ObjectMeta: meta(d.Slice.Name, "", account+"-leases"),
		Spec: flowcontrolv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: "leader-election"},
			MatchingPrecedence:         200,
			DistinguisherMethod:        &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: []flowcontrolv1.Subject{{
					Kind: flowcontrolv1.SubjectKindServiceAccount, ServiceAccount: &flowcontrolv1.ServiceAccountSubject{Namespace: rbac.Namespace, Name: account},
				}},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs: []string{rbac.Get, rbac.Create, rbac.Update}, APIGroups: []string{coordinationv1.GroupName},
					Resources: []string{"leases"}, Namespaces: slices.Compact(namespaces),
				}},
			}},
		},
	}
}
