package resourcequota

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/flyball-io/flyball/kit"
)

const countDeviceClaims corev1.ResourceName = "count/resourceclaims.resource.k8s.io"

func usedByDeviceClaims(name corev1.ResourceName) bool {
	requested, isRequest := cut(name, requestsPrefix)
	return name == countDeviceClaims || strings.HasSuffix(string(name), corev1.ResourceClaimsPerClass) || (isRequest && extended(requested))
}

// extendedNames maps device classes to the extended resources that they serve. Of rival classes the newest serves a name.
func extendedNames(classes []*resourcev1.DeviceClass) map[string]corev1.ResourceName {
	slices.SortFunc(classes, func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	names := map[string]corev1.ResourceName{}
	taken := map[string]bool{}
	for _, class := range classes {
		if name := class.Spec.ExtendedResourceName; name != nil && !taken[*name] {
			names[class.Name] = corev1.ResourceName(*name)
			taken[*name] = true
		}
	}
	return names
}

// chargedToPod returns the usage of the pod whose extended resources the scheduler has turned into this claim, if there is one.
func (c *controller) chargedToPod(claim *resourcev1.ResourceClaim, now time.Time) corev1.ResourceList {
	if claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "true" {
		return nil
	}
	pod, ok := kit.FindOwner(claim, schema.GroupKind{Kind: "Pod"}, c.pods.Get)
	if !ok {
		return nil
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil && status.ResourceClaimName != claim.Name {
		return nil
	}
	return podUsage(pod, now)
}

// deviceClaimUsage charges the most that the claim could be given, under each name that its classes go by,
// less what its pod has been charged for the same devices.
func deviceClaimUsage(claim *resourcev1.ResourceClaim, extendedNames map[string]corev1.ResourceName, chargedToPod corev1.ResourceList) corev1.ResourceList {
	devices := map[string]int64{}
	for _, request := range claim.Spec.Devices.Requests {
		worst := map[string]int64{}
		if exact := request.Exactly; exact != nil {
			worst[exact.DeviceClassName] = mostDevices(exact.AllocationMode, exact.Count)
		}
		for _, choice := range request.FirstAvailable {
			worst[choice.DeviceClassName] = max(worst[choice.DeviceClassName], mostDevices(choice.AllocationMode, choice.Count))
		}
		for class, n := range worst {
			devices[class] += n
		}
	}
	usage := corev1.ResourceList{countDeviceClaims: number(1)}
	for class, n := range devices {
		amount := *resource.NewQuantity(n, resource.DecimalSI)
		usage[corev1.ResourceName(class+corev1.ResourceClaimsPerClass)] = amount
		usage[corev1.ResourceName(corev1.ResourceImplicitExtendedClaimsPerClass+class)] = amount
		if name, ok := extendedNames[class]; ok {
			usage[requestsPrefix+name] = amount
		}
	}
	return quota.SubtractWithNonNegativeResult(usage, chargedToPod)
}

func mostDevices(mode resourcev1.DeviceAllocationMode, count int64) int64 {
	if mode == resourcev1.DeviceAllocationModeAll {
		return resourcev1.AllocationResultsMaxSize
	}
	return count
}
