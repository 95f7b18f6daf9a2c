package attachdetach

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/kit"
)

const managedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// volume is all that the API says of one volume.
type volume struct {
	id volumeID
	// exclusive volumes go to one Node at a time. attachless ones have a driver that wants no attachment.
	exclusive, attachless bool
	// sites are in the order in which they get an exclusive volume.
	sites []*site
}

// site is a Node that has the volume or wants it.
type site struct {
	name string
	// node is nil if it no longer exists.
	node *corev1.Node
	// pods need the volume there, through source.
	pods   []*corev1.Pod
	source source
	// attachment may be nil. foreign says that there is one under a name that no controller manager gives.
	attachment *storagev1.VolumeAttachment
	foreign    bool
	// waited is how much of the Patience the stranded site has used up.
	waited time.Duration
}

type action int

const (
	// attach creates the VolumeAttachment. list tells the kubelet that it may mount, and unlist takes that back.
	attach action = iota + 1
	list
	unlist
	// detach unlists, and then deletes the VolumeAttachment.
	detach
	// refuse and complain only tell the pods that the volume is elsewhere, or that the driver has failed.
	refuse
	complain
)

// decide returns what to do at each site; zero is nothing.
func (o Options) decide(v volume) []action {
	driver, _ := driverOf(v.id)
	holders := len(v.holders())
	actions := make([]action, len(v.sites))
	for i, s := range v.sites {
		listed, others := lists(s.node, v.id), holders
		if s.holds(v.id) {
			others--
		}
		switch {
		case s.node != nil && !managed(s.node):
		case !s.wanted():
			if (listed || s.attachment != nil && s.attachment.DeletionTimestamp == nil) && o.mayDetach(s.node, v.id, s.waited) {
				actions[i] = detach
			}
		case s.attached() || driver == "" && listed:
			if !listed {
				actions[i] = list
			}
		case listed && !mounts(s.node, v.id):
			// While the kubelet may have it mounted, the listing stays and keeps the volume from other Nodes.
			actions[i] = unlist
		case s.attachment != nil:
			if s.attachment.Status.AttachError != nil && s.attachment.DeletionTimestamp == nil {
				actions[i] = complain
			}
		case v.attachless:
		case v.exclusive && others > 0:
			actions[i] = refuse
		case driver == "":
			actions[i], holders = list, others+1
		default:
			actions[i], holders = attach, others+1
		}
	}
	return actions
}

// mayDetach reports whether a volume that no pod wants may be taken from the Node, which is nil if it is gone.
func (o Options) mayDetach(node *corev1.Node, id volumeID, waited time.Duration) bool {
	switch {
	case node == nil:
		// The machine may still be writing, and there is no Node left to taint.
		return waited >= o.Patience
	case !managed(node):
		return false
	case !mounts(node, id):
		return true
	case ready(node):
		return false
	}
	return outOfService(node) || !o.NeverForce && waited >= o.Patience
}

func (v volume) holders() []*site {
	return kit.Filter(v.sites, func(s *site) bool { return s.holds(v.id) })
}

// holds reports whether the volume is, or may be, attached there. One that is being detached still is.
func (s *site) holds(id volumeID) bool { return s.attachment != nil || s.foreign || lists(s.node, id) }

func (s *site) wanted() bool { return s.node != nil && len(s.pods) > 0 }

func (s *site) attached() bool {
	return s.attachment != nil && s.attachment.Status.Attached && s.attachment.DeletionTimestamp == nil
}

// stranded reports whether the volume should leave a Node that cannot be heard from.
func (s *site) stranded(id volumeID) bool {
	return s.holds(id) && !s.wanted() && (s.node == nil || !ready(s.node))
}

func lists(node *corev1.Node, id volumeID) bool {
	return node != nil && slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == id })
}

func mounts(node *corev1.Node, id volumeID) bool {
	return slices.Contains(node.Status.VolumesInUse, id)
}

func managed(node *corev1.Node) bool {
	_, ok := node.Annotations[managedAnnotation]
	return ok
}

func ready(node *corev1.Node) bool {
	return reconcile.ConditionTrue(node.Status.Conditions, corev1.NodeReady)
}

func outOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

// needsVolumes reports whether the pod, which may be nil, is on a Node and runs or is yet to.
func needsVolumes(pod *corev1.Pod) bool {
	if pod == nil || pod.Spec.NodeName == "" || kit.PodFinished(pod) {
		return false
	}
	running := func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil && s.State.Waiting == nil }
	return pod.DeletionTimestamp == nil || slices.ContainsFunc(pod.Status.ContainerStatuses, running) || slices.ContainsFunc(pod.Status.InitContainerStatuses, running)
}
