apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: ribbon
spec:
  schema:
    group: cases.flyball.example
    apiVersion: v1alpha1
    kind: Ribbon
    spec:
      target: string | required=true
  resources:
    - id: settingsForTheNightlyWarehouseStockCountInTheNorthEasternRegionDepot
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.spec.target}
        data:
          owner: ${schema.metadata.name}
---
apiVersion: cases.flyball.example/v1alpha1
kind: Ribbon
metadata:
  name: nightly-warehouse-stock-count-for-the-north-eastern-region-depot-two
  namespace: default
spec:
  target: short-ribbon
