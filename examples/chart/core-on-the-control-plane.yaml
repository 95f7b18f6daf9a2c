# Values with which the chart does all of kube-controller-manager's work. The keys stay on kubeadm's control-plane nodes.
# Pod Security must allow privileged pods in flyball-system, since these have a hostPath.
slices:
  gc:
    enabled: true
  core:
    enabled: true
    nodeSelector: {node-role.kubernetes.io/control-plane: ""}
    # Like a static pod, it may have nowhere else to go, and only it lifts these taints.
    tolerations:
      # It stays on a node that is unready.
      - {operator: Exists, effect: NoExecute}
      # It starts on one that is cordoned, so the only control-plane node can be drained, one replica at a time.
      - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
    # Only root may read the keys.
    podSecurityContext: {runAsUser: 0}
    extraVolumes: [{name: pki, hostPath: {path: /etc/kubernetes/pki, type: Directory}}]
    extraVolumeMounts: [{name: pki, mountPath: /pki, readOnly: true}]
settings:
  identity:
    rootCAFile: /pki/ca.crt
    serviceAccountKeyFile: /pki/sa.key
    signingCA: {certFile: /pki/ca.crt, keyFile: /pki/ca.key}
  # Copy these from kube-controller-manager's flags.
  nodes:
    allocateCIDRs: true
    clusterCIDR: 10.244.0.0/16
    serviceCIDR: 10.96.0.0/12
