# An image whose entry point is flyball, of the same release as this chart.
image: flyball:devel

# Each slice takes the keys of a slice in flyball's config file, enabled, roles, and the keys for pods below.
# roles is the output of `flyball rbac` for the slice. Give it for a slice of your own, and when you change a slice's
# controllers or a setting that needs further rights:  --set-file slices.NAME.roles=FILE
# The chart itself adds the rights for incumbents, client.stockAccounts, openShift and serve.https.
slices:
  # These two replace kube-controller-manager together, so they are off until you ask. core then needs keys and
  # ranges: see examples/chart.
  gc:
    enabled: false
    controllers: [garbagecollector]
  core:
    enabled: false
    controllers: [core, -garbagecollector, bootstrapsigner, tokencleaner]
  composition:
    enabled: true
    controllers: [composition]
  federation:
    enabled: true
    controllers: [federation]
  # It lists the cluster's kinds in the other slices' roles. Without it, give each of them its roles.
  roles:
    enabled: true
    controllers: [role-follower]

# The rest of flyball's config file, such as identity, nodes, unwanted or federation.
settings: {}

# The keys for pods. Here they hold for every slice. A key under slices.NAME replaces the one here whole.

# "" for none.
priorityClassName: system-cluster-critical
imagePullSecrets: []
imagePullPolicy: ""
# Flags of `flyball run`, such as --log-format=json.
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
# Besides kubernetes.io/os=linux.
nodeSelector: {}
# Besides those of control-plane nodes and CriticalAddonsOnly.
tolerations: []
# Without a podAntiAffinity, each replica prefers a node of its own.
affinity: {}
# By default no node has every replica of a slice. A constraint without a labelSelector counts the slice's pods of one revision.
topologySpreadConstraints: []
# By default, requests of 100m and 128Mi.
resources: {}
# By default, user and group 65532.
podSecurityContext: {}
serviceAccount:
  annotations: {}
# A Service, and a ServiceMonitor of the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
