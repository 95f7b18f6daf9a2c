# A GlobalApp stands for a Deployment and a Service. Their label places them in the member clusters.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: globalapp
spec:
  schema:
    apiVersion: v1alpha1
    kind: GlobalApp
    spec:
      image: string | required=true
      replicas: integer | default=2 minimum=1
    status:
      available: ${app.status.availableReplicas}
      members: ${app.status.conditions.filter(c, c.type == "Federated")[0].message}
    additionalPrinterColumns:
      - {name: State, type: string, jsonPath: .status.state}
      - {name: Available, type: integer, jsonPath: .status.available}
      - {name: Members, type: string, jsonPath: .status.members}
  resources:
    - id: app
      # On the hub, a federated object's status is that of its copies, merged.
      readyWhen:
        - ${app.status.availableReplicas >= app.spec.replicas}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
          labels: {flyball.io/federate: "true"}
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
                  image: ${schema.spec.image}
    - id: door
      readyWhen:
        - ${size(door.status.loadBalancer.ingress) > 0}
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
          labels: {flyball.io/federate: "true"}
        spec:
          type: LoadBalancer
          selector: ${app.spec.selector.matchLabels}
          ports:
            - port: 80
