package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Values fit a slice's pods to a cluster. The chart takes the same keys, and its schema is generated from this type.
type Values struct {
	// PriorityClassName is system-cluster-critical if nil, and none if empty.
	PriorityClassName *string `json:"priorityClassName"`

	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	ImagePullPolicy  *corev1.PullPolicy            `json:"imagePullPolicy"`

	ExtraArgs         []string               `json:"extraArgs"`
	Env               []corev1.EnvVar        `json:"env"`
	EnvFrom           []corev1.EnvFromSource `json:"envFrom"`
	ExtraVolumes      []corev1.Volume        `json:"extraVolumes"`
	ExtraVolumeMounts []corev1.VolumeMount   `json:"extraVolumeMounts"`

	PodLabels      map[string]string `json:"podLabels"`
	PodAnnotations map[string]string `json:"podAnnotations"`

	// NodeSelector, Tolerations and Affinity add to the defaults.
	NodeSelector map[string]string   `json:"nodeSelector"`
	Tolerations  []corev1.Toleration `json:"tolerations"`
	Affinity     *corev1.Affinity    `json:"affinity"`

	// TopologySpreadConstraints, Resources and PodSecurityContext replace the defaults, unless they are empty.
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
	Resources                 *corev1.ResourceRequirements      `json:"resources"`
	PodSecurityContext        *corev1.PodSecurityContext        `json:"podSecurityContext"`

	ServiceAccount *AccountValues `json:"serviceAccount"`
	ServiceMonitor *MonitorValues `json:"serviceMonitor"`
}

// AccountValues are for the slice's ServiceAccount.
type AccountValues struct {
	Annotations map[string]string `json:"annotations"`
}

// MonitorValues ask for a Service, and a ServiceMonitor of the Prometheus operator.
type MonitorValues struct {
	Enabled bool `json:"enabled"`
	// Labels are those by which a Prometheus selects the ServiceMonitor.
	Labels   map[string]string `json:"labels"`
	Interval string            `json:"interval"`
}

// ValuesFile holds the values of all slices, and those in which single slices differ.
type ValuesFile struct {
	Values `json:",inline"`
	Slices map[string]Values `json:"slices"`
}

// For returns a slice's values. Each key that the slice has replaces the common one whole.
func (f ValuesFile) For(slice string) Values {
	values := f.Values
	own := reflect.ValueOf(f.Slices[slice])
	for i := range own.NumField() {
		if field := own.Field(i); !field.IsNil() {
			reflect.ValueOf(&values).Elem().Field(i).Set(field)
		}
	}
	return values
}

// Validate checks the file, given the names of the slices that exist.
func (f ValuesFile) Validate(known []string) error {
	if err := f.validate(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Slices)) {
		if !slices.Contains(known, name) {
			return suggest.Unknown("slice", name, known)
		}
		if err := f.Slices[name].validate(); err != nil {
			return fmt.Errorf("slices.%s.%w", name, err)
		}
	}
	return nil
}

// validate refuses what the API server would accept in a Deployment, or refuse only once part of a slice is applied.
func (v Values) validate() error {
	for _, key := range []string{nameLabel, rbac.SliceLabel, appsv1.DefaultDeploymentUniqueLabelKey} {
		if _, set := v.PodLabels[key]; set {
			return fmt.Errorf("podLabels must not have %s, by which the pods are selected", key)
		}
	}
	if class := v.priorityClass(); class != "" {
		if problems := validation.IsDNS1123Subdomain(class); len(problems) > 0 {
			return fmt.Errorf("priorityClassName %q: %s", class, strings.Join(problems, "; "))
		}
	}
	return nil
}

func (v Values) priorityClass() string {
	if v.PriorityClassName == nil {
		return "system-cluster-critical"
	}
	return *v.PriorityClassName
}

// union returns the entries of both maps. Where both have a key, the value in ours counts.
func union(given, ours map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, given)
	maps.Copy(all, ours)
	return all
}
