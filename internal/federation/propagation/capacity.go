package propagation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/resource"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

const (
	// capacityKind is that of the key which measures a member. No resource has a space in its name.
	capacityKind = "free capacity"
	// capacityPoll is how often a pick looks for the measurements that it awaits.
	capacityPoll = 100 * time.Millisecond
	podsPerPage  = 500
)

// capacities are measured only when there is a choice to make, so that no member's pods are cached.
type capacities struct {
	// asked is since when the picks of a Namespace, or of a cluster-scoped object, have been waiting.
	asked    reconcile.Memory[loop.Key, time.Time]
	measured reconcile.Memory[string, measurement]
}

type measurement struct {
	// began is when the last one began, and answered when the last one that has ended did.
	began, answered time.Time
	free            placement.Free
}

// freeIn returns what the open members have free, if n is fewer than all of them. It reports false while that is being
// measured. A member that has not answered after reportDelay counts as full.
func (s *hubSync) freeIn(holder loop.Key, open []string, n int) (free map[string]placement.Free, measured bool) {
	if len(open) <= n {
		s.capacities.asked.Delete(holder)
		return nil, true
	}
	asked := s.capacities.asked.Update(holder, func(asked *time.Time) bool {
		if s.now.Sub(*asked) > 2*reportDelay {
			*asked = s.now
		}
		return true
	})
	free = map[string]placement.Free{}
	for _, name := range open {
		switch m := s.capacities.measured.Get(name); {
		case !m.answered.Before(asked):
			free[name] = m.free
		case m.began.Before(asked):
			s.env.Wake(loop.Key{Kind: capacityKind, Namespace: loop.EveryRange, Cluster: name})
		}
	}
	if len(free) < len(open) && s.now.Sub(asked) < reportDelay {
		s.wakeAfter(capacityPoll)
		return nil, false
	}
	return free, true
}

func (c *controller) measure(ctx context.Context, member string) error {
	m := c.snapshot.Load().member(member)
	if m == nil || m.conn == nil {
		c.capacities.measured.Delete(member)
		return nil
	}
	began := time.Now()
	c.capacities.measured.Update(member, func(last *measurement) bool {
		last.began = began
		return true
	})
	ctx, cancel := context.WithTimeout(ctx, reportDelay)
	defer cancel()
	free, err := freeCapacity(ctx, m.conn.Client)
	c.capacities.measured.Set(member, measurement{began: began, answered: began, free: free})
	if err != nil {
		return loop.Final(fmt.Errorf("measure the free capacity: %w", err))
	}
	return nil
}

// freeCapacity returns what the Nodes that take any pod have allocatable, less what their pods and those without a Node request.
func freeCapacity(ctx context.Context, member *client.Client) (placement.Free, error) {
	nodes, err := client.For(member, kind.Node).List(ctx)
	if err != nil {
		return placement.Free{}, err
	}
	var free placement.Free
	counted := sets.New("")
	for _, node := range nodes {
		repels := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
		if !repels && !node.Spec.Unschedulable {
			counted.Insert(node.Name)
			free.MilliCPU += node.Status.Allocatable.Cpu().MilliValue()
			free.Memory += node.Status.Allocatable.Memory().Value()
		}
	}
	pods := client.For(member, kind.Pod.Only(kind.Scope{Fields: "status.phase!=Succeeded,status.phase!=Failed"}))
	for from, more := "", true; more; more = from != "" {
		page, err := pods.Page(ctx, podsPerPage, from)
		if err != nil {
			return placement.Free{}, err
		}
		for _, pod := range page.Items {
			if counted.Has(pod.Spec.NodeName) {
				requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
				free.MilliCPU -= requests.Cpu().MilliValue()
				free.Memory -= requests.Memory().Value()
			}
		}
		from = page.Continue
	}
	return placement.Free{MilliCPU: max(free.MilliCPU, 0), Memory: max(free.Memory, 0)}, nil
}
