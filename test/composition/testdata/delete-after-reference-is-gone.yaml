apiVersion: v1
kind: ConfigMap
metadata:
  name: harbour-plan
  namespace: default
data:
  side: north
  open: "yes"
---
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: mooring
spec:
  schema:
    group: cases.flyball.example
    apiVersion: v1alpha1
    kind: Mooring
    spec:
      plan: string | required=true
  resources:
    - id: plan
      externalRef:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.spec.plan}
    - id: berth
      includeWhen:
        - ${plan.data.open == "yes"}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-${plan.data.side}
          finalizers:
            - cases.flyball.example/hold
        data:
          side: ${plan.data.side}
---
apiVersion: cases.flyball.example/v1alpha1
kind: Mooring
metadata:
  name: pier
  namespace: default
spec:
  plan: harbour-plan
