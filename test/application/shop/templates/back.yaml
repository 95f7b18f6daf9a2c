apiVersion: apps/v1
kind: Deployment
metadata:
  name: back
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {tier: back}
  template:
    {{- include "shop.pod" (list $ "back") | indent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: back
spec:
  selector: {tier: back}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: back
spec:
  podSelector:
    matchLabels: {tier: back}
  ingress:
    - from: [{podSelector: {matchLabels: {tier: front}}}]
