# Values with which the chart does all of kube-controller-manager's work. The keys come from a Secret:
#
#   kubectl -n flyball-system create secret generic cluster-keys \
#     --from-file=/etc/kubernetes/pki/ca.crt --from-file=/etc/kubernetes/pki/ca.key --from-file=/etc/kubernetes/pki/sa.key
#
# Whoever can read it, or create pods in flyball-system, can then be anyone in the cluster.
slices:
  gc:
    enabled: true
  core:
    enabled: true
    mounts: [{secret: cluster-keys, path: /pki}]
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
