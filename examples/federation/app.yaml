# Ordinary objects. The label opts each of them in; on the Namespace it also lets its contents do so.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {flyball.io/federate: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: {flyball.io/federate: "true"}
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          ports: [{containerPort: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  labels: {flyball.io/federate: "true"}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80}]
