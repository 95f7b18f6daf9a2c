apiVersion: kro.run/v1alpha1
kind: Team
metadata:
  name: payments
  labels:
    example.com/cost-centre: "4711"
spec:
  stages:
    - name: dev
    - name: live
      pods: 50
