# The cloud controllers alone, with the static provider. See docs/cloud.md.
apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - name: cloud
    controllers: [cloud-node, cloud-node-lifecycle, service]
cloud:
  provider: static
  configFile: examples/cloud/static.yaml
