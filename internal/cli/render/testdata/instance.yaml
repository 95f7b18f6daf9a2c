apiVersion: kro.run/v1alpha1
kind: Site
metadata:
  name: shop
spec:
  image: shop:1
  hosts: [www]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  registry: registry.example.com
