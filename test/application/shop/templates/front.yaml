apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  replicas: {{ .Values.replicas }}
  minReadySeconds: 4
  selector:
    matchLabels: {tier: front}
  template:
    {{- include "shop.pod" (list $ "front") | indent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: front
spec:
  type: LoadBalancer
  selector: {tier: front}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: front
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {tier: front}
