apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: site
spec:
  schema:
    apiVersion: v1alpha1
    kind: Site
    spec:
      greeting: string | default=hello
      banner: boolean | default=true
    status:
      ready: ${app.status.readyReplicas}
  resources:
    - id: config
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${schema.metadata.name}"}
        data: {greeting: "${schema.spec.greeting}"}
    - id: banner
      includeWhen: ["${schema.spec.banner}"]
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${schema.metadata.name}-banner", labels: {optional: "yes"}}
    - id: app
      readyWhen: ["${app.status.readyReplicas > 0}"]
      template:
        apiVersion: apps/v1
        kind: ReplicaSet
        metadata: {name: "${config.metadata.name}"}
        spec:
          replicas: 1
          selector: {matchLabels: {app: "${schema.metadata.name}"}}
          template:
            metadata: {labels: {app: "${schema.metadata.name}"}}
            spec: {nodeName: node-1, containers: [{name: main, image: "example.com/app:1"}]}
    - id: report
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${app.metadata.name}-report"}
        data: {greeting: "${config.data.greeting}"}
