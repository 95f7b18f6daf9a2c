apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: site
spec:
  schema:
    apiVersion: v1alpha1
    kind: Site
    spec:
      image: string | required=true
      replicas: integer | default=2 maximum=9 validation="self != 7"
      hosts: "[]string | default=[] uniqueItems=true"
    status:
      address: ${service.spec.clusterIP}
      replicas: ${deployment.spec.replicas}
  resources:
  - id: settings
    externalRef:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
  - id: deployment
    readyWhen:
    - ${deployment.status.availableReplicas > 0}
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
          spec:
            containers:
            - name: main
              image: ${settings.data.registry}/${schema.spec.image}
  - id: service
    template:
      apiVersion: v1
      kind: Service
      metadata:
        name: ${deployment.metadata.name}
      spec:
        ports:
        - port: 80
  - id: records
    includeWhen:
    - ${size(schema.spec.hosts) > 0}
    forEach:
    - host: ${schema.spec.hosts}
    template:
      apiVersion: dns.example.com/v1
      kind: Entry
      metadata:
        name: ${deployment.metadata.name}-${host}
      spec:
        address: ${service.spec.clusterIP}
