# Five resources, each of which waits for the one before. A new release changes them all.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: five
spec:
  schema:
    apiVersion: v1alpha1
    kind: Five
    spec:
      release: string
    status:
      release: ${door.metadata.labels.release}
  resources:
    - id: account
      template:
        apiVersion: v1
        kind: ServiceAccount
        metadata: {name: "${schema.metadata.name}", labels: {release: "${schema.spec.release}"}}
    - id: key
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: "${account.metadata.name}", labels: {release: "${account.metadata.labels.release}"}}
        stringData: {account: "${account.metadata.name}"}
    - id: config
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${key.metadata.name}"}
        data: {release: "${key.metadata.labels.release}"}
    - id: app
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${config.metadata.name}", labels: {release: "${config.data.release}"}}
        spec:
          selector: {matchLabels: {app: "${schema.metadata.name}"}}
          template:
            metadata: {labels: {app: "${schema.metadata.name}"}}
            spec:
              serviceAccountName: ${account.metadata.name}
              containers:
                - name: main
                  image: example.com/storefront/main:${config.data.release}
                  envFrom:
                    - configMapRef: {name: "${config.metadata.name}"}
                    - secretRef: {name: "${key.metadata.name}"}
    - id: door
      template:
        apiVersion: v1
        kind: Service
        metadata: {name: "${app.metadata.name}", labels: {release: "${app.metadata.labels.release}"}}
        spec:
          selector: ${app.spec.selector.matchLabels}
          ports: [{port: 80}]
