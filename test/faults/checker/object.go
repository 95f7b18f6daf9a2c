package checker

import (
	"encoding/json"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// object is what the rules read of an object of any kind.
type object struct {
	metav1.ObjectMeta
	// content is nil where only metadata was shown.
	*content
	raw json.RawMessage
	// partial means that raw has only the metadata.
	partial bool
}

type content struct {
	Spec struct {
		Replicas, Parallelism, Completions int
		Strategy, UpdateStrategy           struct {
			RollingUpdate appsv1.RollingUpdateDeployment
		}
		Affinity             corev1.Affinity
		NodeName, VolumeName string
		PodCIDRs             []string
		Source               struct{ PersistentVolumeName string }
	}
	Status struct {
		ObservedGeneration int64
		Phase              corev1.PodPhase
		Succeeded, Failed  int
		Conditions         []struct{ Type, Status string }
	}
	Endpoints []struct{ Addresses []string }
}

// withContent are the resources of which a rule reads more than the metadata.
var withContent = []string{
	"pods", "replicasets", "deployments", "statefulsets", "daemonsets", "jobs",
	"nodes", "endpointslices", "volumeattachments", "persistentvolumeclaims",
}

type envelope struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Items    []json.RawMessage
	Details  struct{ UID types.UID }
}

// decode fills in what the answer shows. A delete that is answered with a Status shows only a UID.
func (r *request) decode() error {
	if !r.succeeded() {
		return nil
	}
	bodies := []json.RawMessage{r.answer}
	if r.verb == "list" {
		var list envelope
		if err := json.Unmarshal(r.answer, &list); err != nil {
			return err
		}
		bodies = list.Items
	}
	for _, body := range bodies {
		var head envelope
		if err := json.Unmarshal(body, &head); err != nil {
			return err
		}
		o := &object{ObjectMeta: head.Metadata, raw: body, partial: head.Kind == "PartialObjectMetadata"}
		switch {
		case head.Kind == "Status":
			o.UID = head.Details.UID
		case !o.partial && slices.Contains(withContent, r.resource):
			if err := json.Unmarshal(body, &o.content); err != nil {
				return err
			}
		}
		if o.UID != "" {
			r.shown = append(r.shown, o)
		}
	}
	return nil
}

// version orders the writes of one cluster. It is 0 if none was shown.
func (o *object) version() uint64 {
	v, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	return v
}

func (o *object) controller() types.UID {
	if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
		return ref.UID
	}
	return ""
}

func (o *object) staying() bool { return o.DeletionTimestamp == nil }

func (o *object) active() bool { return o.staying() && !o.finished() }

func (o *object) finished() bool {
	return o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed
}

// removedBy reports whether the object, as the answer to the verb, has left the store.
func (o *object) removedBy(verb string) bool {
	if o.staying() {
		return verb == "delete"
	}
	return len(o.Finalizers) == 0 && (o.DeletionGracePeriodSeconds == nil || *o.DeletionGracePeriodSeconds == 0)
}

func (o *object) ready() bool {
	return o.staying() && slices.Contains(o.Status.Conditions, struct{ Type, Status string }{string(corev1.PodReady), string(metav1.ConditionTrue)})
}

// as returns the whole object as the type. What does not fit that is left out.
func as[T any](o *object) (typed T) {
	_ = json.Unmarshal(o.raw, &typed)
	return typed
}
