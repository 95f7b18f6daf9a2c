// Package nodes simulates kubelets. They report what real ones would, and run nothing.
package nodes

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/version"
	"k8s.io/utils/ptr"
)

// simulatedLabel marks the Nodes that the sandbox plays. Pods on any other Node are left alone.
const simulatedLabel = "sandbox.flyball.io/simulated"

const leasePeriod = 10 * time.Second

// Options describe a plane's nodes.
type Options struct {
	Count        int
	Region, Zone string
}

// Start registers the nodes and plays their kubelets until stop is called.
func Start(ctx context.Context, client kubernetes.Interface, opts Options) (stop func(), err error) {
	nodes := map[string]*corev1.Node{}
	address := netip.MustParseAddr("10.0.0.0")
	for i := range opts.Count {
		address = address.Next()
		node, err := register(ctx, client, newNode(fmt.Sprintf("node-%d", i+1), address, opts))
		if err != nil {
			return nil, fmt.Errorf("register node-%d: %w", i+1, err)
		}
		nodes[node.Name] = node
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	k := newKubelet(client, nodes)
	for _, node := range nodes {
		running.Go(func() {
			wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
				if !k.off[node.Name].Load() {
					renew(ctx, client, node)
				}
			}, leasePeriod, 0.1, true)
		})
	}
	running.Go(func() { k.run(ctx) })
	return func() { cancel(); running.Wait() }, nil
}

func newNode(name string, address netip.Addr, opts Options) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
		corev1.ResourcePods:             resource.MustParse("5000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			simulatedLabel:             "true",
			corev1.LabelHostname:       name,
			corev1.LabelOSStable:       "linux",
			corev1.LabelArchStable:     "amd64",
			corev1.LabelTopologyRegion: opts.Region,
			corev1.LabelTopologyZone:   opts.Zone,
		}, Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: version.Get().GitVersion, OperatingSystem: "linux", Architecture: "amd64", ContainerRuntimeVersion: "simulated://0"},
			Conditions:  healthyConditions(metav1.Now()),
		},
	}
}

func healthyConditions(now metav1.Time) []corev1.NodeCondition {
	condition := func(t corev1.NodeConditionType, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: t, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
	}
	return []corev1.NodeCondition{
		condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory"),
		condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure"),
		condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID"),
		condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady"),
	}
}

func register(ctx context.Context, client kubernetes.Interface, node *corev1.Node) (*corev1.Node, error) {
	_, err := client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	// Admission taints a new Node as not ready, and there may be no node controller to lift that.
	return client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
}

// renew makes one heartbeat. A failed one is made good by the next.
func renew(ctx context.Context, client kubernetes.Interface, node *corev1.Node) {
	leases := client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	now := metav1.NowMicro()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	if _, err := leases.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
		return
	}
	_, _ = leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: ptr.To[int32](40), RenewTime: &now},
	}, metav1.CreateOptions{})
}
