# With the README's tour, these make flyball store something of every sort.
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {clusterIP: None, selector: {app: store}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: store
  selector: {matchLabels: {app: store}}
  template: {metadata: {labels: {app: store}}, spec: {containers: [{name: main, image: store}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: main, image: agent}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: local}
spec:
  selector: {matchLabels: {app: local}}
  template: {metadata: {labels: {app: local}}, spec: {containers: [{name: main, image: local}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: running}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: job}]}}
---
apiVersion: flyball.io/v1alpha1
kind: PlacementPolicy
metadata: {name: settings}
spec:
  clusters: [{name: member-1}]
  overrides: [{clusters: [member-1], patch: [{op: replace, path: /data/GREETING, value: bonjour}]}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {flyball.io/federate: "true"}
  annotations: {flyball.io/placement-policy: settings}
data: {GREETING: hello}
