# A WebApp stands for a ConfigMap, a Deployment and, once a pod is ready, a Service.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: webapp
spec:
  schema:
    apiVersion: v1alpha1
    kind: WebApp
    spec:
      image: string | required=true
      replicas: integer | default=2 minimum=1
      exposed: boolean | default=true
      settings: map[string]string | default={}
    status:
      readyReplicas: ${app.status.readyReplicas}
      address: http://${door.spec.clusterIP}
  resources:
    - id: config
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}
        data: ${schema.spec.settings}
    - id: app
      readyWhen:
        - ${app.status.readyReplicas > 0}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          replicas: ${schema.spec.replicas}
          selector:
            matchLabels:
              app: ${schema.metadata.name}
          template:
            metadata:
              labels:
                app: ${schema.metadata.name}
              annotations:
                # New settings roll the pods.
                example.com/settings: ${base64.encode(hash.sha256(json.marshal(schema.spec.settings)))}
            spec:
              containers:
                - name: main
                  image: ${schema.spec.image}
                  envFrom:
                    - configMapRef:
                        name: ${config.metadata.name}
    - id: door
      includeWhen:
        - ${schema.spec.exposed}
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector: ${app.spec.selector.matchLabels}
          ports:
            - port: 80
