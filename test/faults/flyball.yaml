apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - name: main
    controllers:
      - csrsigning
      - daemonset
      - deployment
      - endpoints-controller
      - endpointslice-controller
      - garbagecollector
      - job
      - nodeipam
      - persistentvolume-attach-detach-controller
      - persistentvolume-binder-controller
      - persistentvolume-protection-controller
      - persistentvolumeclaim-protection-controller
      - replicaset
      - statefulset
      - composition
      - federation-cluster-controller
      - federation-propagation-controller
  # Another account and role for most of the same controllers, as if by mistake.
  - name: overlap
    shards: 2
    controllers:
      - daemonset
      - endpointslice-controller
      - garbagecollector
      - job
      - nodeipam
      - persistentvolume-attach-detach-controller
      - replicaset
      - statefulset
      - graph-instance
      - federation-propagation-controller
  # These two give the front ends their roles.
  - name: composition
    controllers: [composition]
  - name: federation
    controllers: [federation]
  # This one runs in each member, and is not disturbed.
  - name: member
    controllers: [deployment, endpointslice-controller, garbagecollector, persistentvolumeclaim-protection-controller, replicaset, statefulset]
identity:
  signingCA: {certFile: pki/ca.crt, keyFile: pki/ca.key}
nodes:
  allocateCIDRs: true
  clusterCIDR: 10.64.0.0/16
federation:
  probeTimeout: 60s
