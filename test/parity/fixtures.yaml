# What `create KIND/NAME` starts from. The step's own YAML is merged in as a strategic merge patch.
Pod: &pod
  metadata: &labelled
    labels: &labels {app: "${name}"}
  spec:
    containers: &containers [{name: main, image: "app:1"}]
Deployment: &workload
  spec:
    selector: &selector {matchLabels: *labels}
    template: *pod
ReplicaSet: *workload
DaemonSet: *workload
StatefulSet:
  spec: {serviceName: "${name}", selector: *selector, template: *pod}
ReplicationController:
  spec: {selector: *labels, template: *pod}
Job: &job
  spec:
    template:
      metadata: *labelled
      spec: {restartPolicy: Never, containers: *containers}
CronJob:
  spec: {schedule: "0 0 1 1 *", jobTemplate: *job}
Service:
  spec:
    selector: *labels
    ports: [{name: http, port: 80}]
PodDisruptionBudget:
  spec: {selector: *selector}
HorizontalPodAutoscaler:
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "${name}"}
    maxReplicas: 10
PersistentVolume:
  spec:
    storageClassName: "${ns}"
    accessModes: [ReadWriteOnce]
    capacity: {storage: 2Gi}
PersistentVolumeClaim:
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 2Gi}}
CertificateSigningRequest:
  spec: {usages: [digital signature, client auth]}
ResourceClaim:
  spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}
