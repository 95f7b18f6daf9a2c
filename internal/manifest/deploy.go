package manifest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/flyball-io/flyball/internal/core/cloud/nodeinit"
	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const (
	configDir, configKey = "/etc/flyball", "flyball.yaml"
	port, portName       = 8080, "http"
	// nonRoot is the user that distroless images keep for the purpose.
	nonRoot = 65532
)

// Deployment says how one slice is to run.
type Deployment struct {
	Slice loop.Slice
	// Config is the text of a config file that has the slice.
	Config []byte
	// Image has flyball as its entry point.
	Image string
	// Replicas of 0 means one for each shard, and at least a standby.
	Replicas int32
	Mounts   []Mount
}

func labels(slice string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "flyball", rbac.SliceLabel: slice}
}

func meta(slice, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels(slice)}
}

// Objects returns what runs the slice, given its account and roles. No object is shared with another
// slice, so that each can be deployed and removed alone.
func (d Deployment) Objects() []kind.Object {
	name := rbac.Account(d.Slice.Name)
	return []kind.Object{
		d.flowSchema(),
		&corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta(d.Slice.Name, rbac.Namespace, name),
			Data: map[string]string{configKey: string(d.Config)},
		},
		&appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta(d.Slice.Name, rbac.Namespace, name),
			Spec: appsv1.DeploymentSpec{
				Replicas: new(cmp.Or(d.Replicas, int32(max(2, d.Slice.Shards)))),
				Selector: &metav1.LabelSelector{MatchLabels: labels(d.Slice.Name)},
				// The slice may run the very controller that rolls it out, so no pod goes before its successor is ready.
				Strategy: appsv1.DeploymentStrategy{
					Type:          appsv1.RollingUpdateDeploymentStrategyType,
					RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromInt32(1))},
				},
				Template: d.pod(name),
			},
		},
	}
}

func (d Deployment) pod(name string) corev1.PodTemplateSpec {
	probe := func(path string, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(portName)}},
			PeriodSeconds: 5, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	volumes, mounts := volumesOf(append([]Mount{{ConfigMap: name, Path: configDir}}, d.Mounts...))
	return corev1.PodTemplateSpec{
		// The config is read once, so a change to it has to replace the pods.
		ObjectMeta: metav1.ObjectMeta{Labels: labels(d.Slice.Name), Annotations: map[string]string{"flyball.io/config-hash": fmt.Sprintf("%x", sha256.Sum256(d.Config))}},
		Spec: corev1.PodSpec{
			ServiceAccountName: name,
			PriorityClassName:  "system-cluster-critical",
			Tolerations:        d.tolerations(),
			NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
				LabelSelector: &metav1.LabelSelector{MatchLabels: labels(d.Slice.Name)},
			}},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Volumes: volumes,
			Containers: []corev1.Container{{
				Name: "flyball", Image: d.Image,
				Args:           []string{"run", "--config=" + path.Join(configDir, configKey), "--slice=" + d.Slice.Name, fmt.Sprintf("--serve=:%d", port)},
				Ports:          []corev1.ContainerPort{{Name: portName, ContainerPort: port}},
				VolumeMounts:   mounts,
				LivenessProbe:  probe("/livez", 12),
				ReadinessProbe: probe("/readyz", 3),
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
				}},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// tolerations let the controller that initialises Nodes run on one that waits for it.
func (d Deployment) tolerations() []corev1.Toleration {
	if !slices.ContainsFunc(d.Slice.Controllers, func(c loop.Controller) bool { return c.Name == nodeinit.Name }) {
		return nil
	}
	return []corev1.Toleration{{Key: cloudapi.TaintExternalCloudProvider, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
}

// flowSchema gives the slice's Lease requests the API server's priority level for leader election,
// where they do not queue behind the slice's own work.
func (d Deployment) flowSchema() *flowcontrolv1.FlowSchema {
	namespaces := []string{cmp.Or(d.Slice.LeaseNamespace, claim.DefaultNamespace)}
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
