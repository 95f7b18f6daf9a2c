# Apply app.yaml first. The ConfigMap has no label: it follows the Deployment that names it.
apiVersion: flyball.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: api
  namespace: shop
spec:
  clusterSelector:
    matchExpressions: [{key: region, operator: Exists}]
  clusters:
    - {name: member-1, weight: 2, minReplicas: 1}
    - {name: "*", weight: 1, maxReplicas: 4}
  rebalance: true
  includeDependencies: true
  overrides:
    - clusters: [member-2]
      patch:
        - {op: replace, path: /spec/template/spec/containers/0/image, value: "mirror.example.com/nginx:1.29"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: api
  namespace: shop
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
  labels: {flyball.io/federate: "true"}
  annotations: {flyball.io/placement-policy: api}
spec:
  replicas: 9
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: nginx:1.29
          envFrom: [{configMapRef: {name: api}}]
