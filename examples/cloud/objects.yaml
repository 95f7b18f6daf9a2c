# A Node as a kubelet with --cloud-provider=external registers it, and a Service for each pool.
apiVersion: v1
kind: Node
metadata:
  name: metal-1
spec:
  taints:
    - {key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}
---
apiVersion: v1
kind: Service
metadata:
  name: intranet
spec:
  type: LoadBalancer
  ports: [{port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
  annotations:
    flyball.io/address-pool: public
spec:
  type: LoadBalancer
  ports: [{port: 443}]
