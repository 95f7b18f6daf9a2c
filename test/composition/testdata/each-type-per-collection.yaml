apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: lane-set
spec:
  schema:
    group: cases.flyball.example
    apiVersion: v1alpha1
    kind: LaneSet
    spec:
      lanes: "[]string | required=true"
  resources:
    - id: notes
      forEach:
        - lane: ${schema.spec.lanes}
      readyWhen:
        - ${each.data.lane != ""}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-${lane}
        data:
          lane: ${lane}
    - id: doors
      forEach:
        - lane: ${schema.spec.lanes}
      readyWhen:
        - ${each.spec.clusterIP == "None"}
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}-${lane}
        spec:
          clusterIP: None
          ports:
            - port: 7000
---
apiVersion: cases.flyball.example/v1alpha1
kind: LaneSet
metadata:
  name: duo
  namespace: default
spec:
  lanes: [red, blue]
