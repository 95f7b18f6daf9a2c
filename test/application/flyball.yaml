apiVersion: flyball.io/v1alpha1
kind: Config
unwanted: [core]
slices:
  - name: main
    controllers: [core, federation, role-follower]
federation:
  kinds: [customresourcedefinitions, catalogs.shop.example.com]
  probePeriod: 2s
  probeTimeout: 30s
  failoverAfter: 5s
