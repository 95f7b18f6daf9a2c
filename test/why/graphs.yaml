# With no readyWhen, an instance is ACTIVE whatever becomes of its Deployment.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: site}
spec:
  schema: {apiVersion: v1alpha1, kind: Site}
  resources:
    - id: app
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${schema.metadata.name}"}
        spec:
          selector: {matchLabels: {app: site}}
          template:
            metadata: {labels: {app: site}}
            spec: {containers: [{name: main, image: "example.com/app:1"}]}
---
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: gate}
spec:
  schema: {apiVersion: v1alpha1, kind: Gate}
  resources:
    - id: settings
      externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
      readyWhen: ['${settings.data.phase == "done"}']
    - id: password
      externalRef: {apiVersion: v1, kind: Secret, metadata: {name: password}}
      readyWhen: ['${size(password.data.value) > 40}']
    - id: result
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: result}
        data: {url: "https://${settings.data.host}"}
