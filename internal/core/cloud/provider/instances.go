package provider

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// Machines returns what the provider knows of instances, by whichever interface it has, or nil.
func (c *Cloud) Machines() cloudprovider.InstancesV2 {
	if instances, ok := c.InstancesV2(); ok {
		return instances
	}
	if instances, ok := c.Instances(); ok {
		return fromInstancesV1{cloud: c.Interface, instances: instances}
	}
	return nil
}

// fromInstancesV1 answers InstancesV2 from Instances and Zones.
type fromInstancesV1 struct {
	cloud     cloudprovider.Interface
	instances cloudprovider.Instances
}

func (o fromInstancesV1) id(ctx context.Context, node *corev1.Node) (string, error) {
	if node.Spec.ProviderID != "" {
		return node.Spec.ProviderID, nil
	}
	return cloudprovider.GetInstanceProviderID(ctx, o.cloud, types.NodeName(node.Name))
}

func (o fromInstancesV1) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	id, err := o.id(ctx, node)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return o.instances.InstanceExistsByProviderID(ctx, id)
}

func (o fromInstancesV1) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	id, err := o.id(ctx, node)
	if err != nil {
		return false, err
	}
	return o.instances.InstanceShutdownByProviderID(ctx, id)
}

func (o fromInstancesV1) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	id, err := o.id(ctx, node)
	if err != nil && !errors.Is(err, cloudprovider.NotImplemented) {
		return nil, err
	}
	name := types.NodeName(node.Name)
	m := &cloudprovider.InstanceMetadata{ProviderID: id}
	if m.NodeAddresses, err = lookUp(ctx, id, o.instances.NodeAddressesByProviderID, name, o.instances.NodeAddresses); err != nil {
		return nil, err
	}
	if m.InstanceType, err = lookUp(ctx, id, o.instances.InstanceTypeByProviderID, name, o.instances.InstanceType); err != nil {
		return nil, err
	}
	if zones, ok := o.cloud.Zones(); ok {
		zone, err := lookUp(ctx, id, zones.GetZoneByProviderID, name, zones.GetZoneByNodeName)
		if err != nil {
			return nil, err
		}
		m.Zone = zone.FailureDomain
		m.Region = zone.Region
	}
	return m, nil
}

// lookUp asks by ID and then by name, since a provider may serve only one of them. If it serves neither, the result is the zero value.
func lookUp[T any](
	ctx context.Context, id string, byID func(context.Context, string) (T, error), name types.NodeName, byName func(context.Context, types.NodeName) (T, error),
) (value T, _ error) {
	var failures []error
	if id != "" {
		found, err := byID(ctx, id)
		if err == nil {
			return found, nil
		}
		failures = append(failures, err)
	}
	found, err := byName(ctx, name)
	if err == nil {
		return found, nil
	}
	for _, err := range append(failures, err) {
		if !errors.Is(err, cloudprovider.NotImplemented) {
			return value, err
		}
	}
	return value, nil
}
