apiVersion: flyball.io/v1alpha1
kind: Config
# No kube-controller-manager runs here, and simulated nodes need no keys or ranges.
unwanted: [core]
slices:
  - name: garbagecollector
    controllers: [garbagecollector]
  - name: main
    controllers: ["*", -garbagecollector, role-follower]
# Quicker than the defaults, so that a fail-over can be watched.
federation:
  probePeriod: 2s
  failoverAfter: 10s
