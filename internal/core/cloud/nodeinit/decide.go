package nodeinit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"
	netutils "k8s.io/utils/net"
)

func awaitsCloud(t corev1.Taint) bool { return t.Key == cloudapi.TaintExternalCloudProvider }

func uninitialised(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, awaitsCloud) }

// initialise gives the Node the instance's identity and labels, and lifts the taint.
func initialise(node *corev1.Node, instance *cloudprovider.InstanceMetadata) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, awaitsCloud)
	node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, instance.ProviderID)
	for key, value := range map[string]string{
		corev1.LabelInstanceTypeStable: instance.InstanceType, corev1.LabelInstanceType: instance.InstanceType,
		corev1.LabelTopologyZone: instance.Zone, corev1.LabelFailureDomainBetaZone: instance.Zone,
		corev1.LabelTopologyRegion: instance.Region, corev1.LabelFailureDomainBetaRegion: instance.Region,
	} {
		if value != "" {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}
	for key, value := range instance.AdditionalLabels {
		if !reserved(key) && !metav1.HasLabel(node.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}
}

// reserved reports whether the label is Kubernetes' own. Those of its subdomains are left to the cloud.
func reserved(label string) bool {
	return strings.HasPrefix(label, "kubernetes.io/") || strings.HasPrefix(label, "k8s.io/")
}

// addressesFor returns the addresses that the Node should show. Those that its kubelet was given by --node-ip
// must be the cloud's. They come first, and displace the others of their type.
func addressesFor(node *corev1.Node, cloud []corev1.NodeAddress) ([]corev1.NodeAddress, error) {
	if len(cloud) == 0 {
		return node.Status.Addresses, nil
	}
	var addresses []corev1.NodeAddress
	for text := range strings.FieldsFuncSeq(node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr], func(r rune) bool { return r == ',' || r == ' ' }) {
		ip := netutils.ParseIPSloppy(text)
		before := len(addresses)
		for _, a := range cloud {
			if ip != nil && ip.Equal(netutils.ParseIPSloppy(a.Address)) {
				addresses = append(addresses, a)
			}
		}
		if len(addresses) == before {
			return nil, fmt.Errorf("the kubelet's --node-ip %q is not among the cloud's addresses for this node, %v", text, cloud)
		}
	}
	hasType := func(list []corev1.NodeAddress, t corev1.NodeAddressType) bool {
		return slices.ContainsFunc(list, func(a corev1.NodeAddress) bool { return a.Type == t })
	}
	provided := len(addresses)
	for _, a := range cloud {
		if !hasType(addresses[:provided], a.Type) {
			addresses = append(addresses, a)
		}
	}
	for _, a := range node.Status.Addresses {
		if a.Type == corev1.NodeHostName && !hasType(cloud, a.Type) {
			addresses = append(addresses, a)
		}
	}
	// The API server refuses an address that is listed twice.
	var distinct []corev1.NodeAddress
	for _, a := range addresses {
		if !slices.Contains(distinct, a) {
			distinct = append(distinct, a)
		}
	}
	return distinct, nil
}
