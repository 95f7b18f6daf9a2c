package attachdetach

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/core/storage/internal/podclaims"
	"github.com/flyball-io/flyball/internal/engine/cache"
)

var (
	// Volumes and pods are filed under each volume's ID and under its driver's name. Only an ID has a slash.
	volumesByID = &cache.Index[*corev1.PersistentVolume]{Values: func(pv *corev1.PersistentVolume) []string { return filing(persistentSource(pv)) }}
	podsByID    = &cache.Index[*corev1.Pod]{Values: func(pod *corev1.Pod) []string { return filing(inlineSources(pod)...) }}

	nodesByListing = &cache.Index[*corev1.Node]{Values: func(node *corev1.Node) (ids []string) {
		for _, v := range node.Status.VolumesAttached {
			ids = append(ids, string(v.Name))
		}
		return ids
	}}
	// attachmentsBySource files under a PersistentVolume's name, or the ID of an inline volume.
	attachmentsBySource = &cache.Index[*storagev1.VolumeAttachment]{Values: func(va *storagev1.VolumeAttachment) []string {
		if inline := va.Spec.Source.InlineVolumeSpec; inline != nil && inline.CSI != nil {
			return []string{string(csiID(inline.CSI))}
		}
		return []string{ptr.Deref(va.Spec.Source.PersistentVolumeName, "")}
	}}
	attachmentsByNode   = &cache.Index[*storagev1.VolumeAttachment]{Values: func(va *storagev1.VolumeAttachment) []string { return []string{va.Spec.NodeName} }}
	attachmentsByDriver = &cache.Index[*storagev1.VolumeAttachment]{Values: func(va *storagev1.VolumeAttachment) []string { return []string{va.Spec.Attacher} }}
)

func filing(sources ...source) (values []string) {
	for _, s := range sources {
		driver, _ := driverOf(s.id)
		values = append(values, string(s.id), driver)
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// survey collects a volume's sites.
type survey struct {
	volume
	c      *controller
	byName map[string]*site
}

// gather reads all that concerns the volume. An attachment whose PersistentVolume has gone tells its volume
// only by the hash in its name; thorough looks for those too, among all the attachments of the driver.
func (c *controller) gather(id volumeID, thorough bool) volume {
	s := survey{volume: volume{id: id}, c: c, byName: map[string]*site{}}
	driver, _ := driverOf(id)
	if d, ok := c.drivers.Get("", driver); ok {
		s.attachless = !ptr.Deref(d.Spec.AttachRequired, true)
	}
	for _, pv := range c.volumes.By(volumesByID, string(id)) {
		s.addPersistent(pv)
	}
	for _, pod := range c.pods.By(podsByID, string(id)) {
		for _, from := range inlineSources(pod) {
			if from.id == id {
				s.addPod(pod, from)
			}
		}
	}
	s.addAttachments(string(id))
	for _, node := range c.nodes.By(nodesByListing, string(id)) {
		s.at(node.Name)
	}
	if thorough {
		for _, va := range c.attachments.By(attachmentsByDriver, driver) {
			if va.Name == attachmentName(id, va.Spec.NodeName) {
				s.at(va.Spec.NodeName)
			}
		}
	}
	s.sites = slices.SortedFunc(maps.Values(s.byName), func(a, b *site) int {
		return cmp.Or(cmp.Compare(a.wantedSince(), b.wantedSince()), cmp.Compare(a.name, b.name))
	})
	return s.volume
}

func (s *site) wantedSince() (unix int64) {
	for i, pod := range s.pods {
		if i == 0 || pod.CreationTimestamp.Unix() < unix {
			unix = pod.CreationTimestamp.Unix()
		}
	}
	return unix
}

func (s *survey) at(node string) *site {
	if s.byName[node] == nil {
		at := &site{name: node}
		at.node, _ = s.c.nodes.Get("", node)
		at.attachment, _ = s.c.attachments.Get("", attachmentName(s.id, node))
		s.byName[node] = at
	}
	return s.byName[node]
}

func (s *survey) addPersistent(pv *corev1.PersistentVolume) {
	from := persistentSource(pv)
	s.exclusive = s.exclusive || from.exclusive
	s.addAttachments(pv.Name)
	for _, pod := range s.c.podsOf(pv) {
		s.addPod(pod, from)
	}
}

// podsOf returns the pods of the claim that the volume is bound to, if each agrees on that.
func (c *controller) podsOf(pv *corev1.PersistentVolume) []*corev1.Pod {
	if ref := pv.Spec.ClaimRef; ref != nil {
		claim, ok := c.claims.Get(ref.Namespace, ref.Name)
		if ok && claim.UID == ref.UID && claim.Spec.VolumeName == pv.Name && claim.Status.Phase == corev1.ClaimBound {
			return podclaims.Mounting(c.pods, claim)
		}
	}
	return nil
}

func (s *survey) addPod(pod *corev1.Pod, from source) {
	s.exclusive = s.exclusive || from.exclusive
	if !needsVolumes(pod) {
		return
	}
	at := s.at(pod.Spec.NodeName)
	if at.pods = append(at.pods, pod); len(at.pods) == 1 || from.name < at.source.name {
		at.source = from
	}
}

func (s *survey) addAttachments(source string) {
	for _, va := range s.c.attachments.By(attachmentsBySource, source) {
		if at := s.at(va.Spec.NodeName); va.Name != attachmentName(s.id, at.name) {
			at.foreign = true
		}
	}
}
