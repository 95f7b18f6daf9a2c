apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - name: garbagecollector
    controllers: [garbagecollector]
  - name: main
    controllers: ["*", -garbagecollector, role-follower]
