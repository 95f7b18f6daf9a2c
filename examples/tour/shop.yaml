# The label lets the namespace's objects be federated.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {flyball.io/federate: "true"}
---
apiVersion: kro.run/v1alpha1
kind: GlobalApp
metadata:
  name: web
  namespace: shop
spec:
  image: nginx:1.29
  replicas: 6
