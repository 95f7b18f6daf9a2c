# An image whose entry point is flyball, of the same release as this chart.
image: flyball:devel
imagePullSecrets: []

# Each slice takes the keys of a slice in flyball's config file, and enabled, roles, resources, nodeSelector and tolerations.
# roles is the output of `flyball rbac` for the slice. Give it for a slice of your own, and when you change a slice's
# controllers or a setting that needs further rights:  --set-file slices.NAME.roles=FILE
slices:
  # These two take over as soon as kube-controller-manager lets go of its Lease, so they are off until you ask.
  gc:
    enabled: false
    controllers: [garbagecollector]
  core:
    enabled: false
    controllers: [core, -garbagecollector]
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

# The rest of flyball's config file, such as federation or nodes.
settings: {}
