package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// powerAnnotation switches a simulated Node. The sandbox answers stopping with stopped, and resuming with running.
const powerAnnotation = "sandbox.flyball.io/power"

const (
	stopping, stopped = "stopping", "stopped"
	resuming, resumed = "resuming", "running"
)

// SetPower stops or resumes a simulated node, and waits until the sandbox has done so.
func SetPower(ctx context.Context, kubeconfig, name string, on bool) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return fmt.Errorf("find the cluster of %s: %w", name, err)
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	api := client.CoreV1().Nodes()
	node, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if node.Labels[simulatedLabel] == "" {
		return fmt.Errorf("%s is not a simulated node", name)
	}
	request, answer := stopping, stopped
	if on {
		request, answer = resuming, resumed
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, powerAnnotation, request)
	if _, err := api.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		node, err := api.Get(ctx, name, metav1.GetOptions{})
		return err == nil && node.Annotations[powerAnnotation] == answer, err
	})
	if err != nil {
		return fmt.Errorf("%s has not followed: %w", name, err)
	}
	return nil
}

// switches say, for each simulated node, whether it is stopped.
type switches map[string]*atomic.Bool

func newSwitches(nodes map[string]*corev1.Node) switches {
	s := switches{}
	for name, node := range nodes {
		s[name] = &atomic.Bool{}
		s[name].Store(isOff(node))
	}
	return s
}

func isOff(node *corev1.Node) bool {
	power := node.Annotations[powerAnnotation]
	return power == stopping || power == stopped
}

// followPower obeys the Nodes' power annotations until ctx ends.
func (k *kubelet) followPower(ctx context.Context) {
	factory := informers.NewSharedInformerFactoryWithOptions(k.client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = simulatedLabel }))
	obey := func(obj any) {
		node, ok := obj.(*corev1.Node)
		if !ok || k.nodes[node.Name] == nil {
			return
		}
		k.off[node.Name].Store(isOff(node))
		// After a conflict the newer Node is on its way here.
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := k.answerPower(ctx, node)
			return err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err), nil
		})
	}
	// This fails only on an informer that has been stopped.
	_, _ = factory.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: obey, UpdateFunc: func(_, obj any) { obey(obj) }})
	factory.Start(ctx.Done())
	<-ctx.Done()
	factory.Shutdown()
}

// answerPower acknowledges a request. A node that resumes reports itself healthy and looks at its pods again.
func (k *kubelet) answerPower(ctx context.Context, node *corev1.Node) error {
	answer := metav1.ObjectMeta{ResourceVersion: node.ResourceVersion}
	status := map[string][]corev1.NodeCondition{}
	switch node.Annotations[powerAnnotation] {
	case stopping:
		answer.Annotations = map[string]string{powerAnnotation: stopped}
	case resuming:
		answer.Annotations = map[string]string{powerAnnotation: resumed}
		status["conditions"] = healthyConditions(metav1.Now())
		renew(ctx, k.client, node)
		k.remount.Add(node.Name)
		pods, _ := k.pods.List(labels.Everything())
		for _, pod := range pods {
			if pod.Spec.NodeName == node.Name {
				k.queue.Add(cache.MetaObjectToName(pod))
			}
		}
	default:
		return nil
	}
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta                 `json:"metadata"`
		Status   map[string][]corev1.NodeCondition `json:"status"`
	}{answer, status})
	if err == nil {
		_, err = k.client.CoreV1().Nodes().PatchStatus(ctx, node.Name, patch)
	}
	return err
}
