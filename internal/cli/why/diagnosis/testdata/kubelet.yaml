# Pods and their Events as kubelet 1.37.2 and containerd wrote them for test/real/testdata/why.yaml, less the fields that no
# diagnosis reads. now is the last time in each.
job:
  now: "2026-12-30T03:40:31Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "job-rj8ll", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Never", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:29Z", "reason": "PodFailed", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:31Z", "reason": "Error", "startedAt": "2026-12-30T03:40:26Z"}}}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 9, "finishedAt": "2026-12-30T03:40:28Z", "message": "private\n", "reason": "Error", "startedAt": "2026-12-30T03:40:26Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:26Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:26Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Stopping container helper", "lastTimestamp": "2026-12-30T03:40:29Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
job-stopping:
  now: "2026-12-30T03:40:31Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "job-rj8ll", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Never", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:29Z", "reason": "PodFailed", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:31Z", "reason": "Error", "startedAt": "2026-12-30T03:40:26Z"}}}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 9, "finishedAt": "2026-12-30T03:40:28Z", "message": "private\n", "reason": "Error", "startedAt": "2026-12-30T03:40:26Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:26Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:26Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Stopping container helper", "lastTimestamp": "2026-12-30T03:40:29Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
periodic:
  now: "2026-12-30T03:41:37Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "periodic-6d59c86898-9d22k", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:41:16Z", "status": "True", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 3, "finishedAt": "2026-12-30T03:41:04Z", "reason": "Error", "startedAt": "2026-12-30T03:40:44Z"}}, "name": "work", "ready": true, "restartCount": 2, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:41:16Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:41:16Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod periodic-6d59c86898-9d22k_ns(c0f13b00-cfda-47b9-800d-0b89033a6026)", "lastTimestamp": "2026-12-30T03:41:37Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
periodic-once:
  now: "2026-12-30T03:41:05Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "periodic-6d59c86898-9d22k", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:44Z", "status": "True", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 3, "finishedAt": "2026-12-30T03:40:44Z", "reason": "Error", "startedAt": "2026-12-30T03:40:23Z"}}, "name": "work", "ready": true, "restartCount": 1, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:44Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:44Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod periodic-6d59c86898-9d22k_ns(c0f13b00-cfda-47b9-800d-0b89033a6026)", "lastTimestamp": "2026-12-30T03:41:05Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
periodic-down:
  now: "2026-12-30T03:42:04Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "periodic-6d59c86898-9d22k", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:41:37Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 3, "finishedAt": "2026-12-30T03:41:36Z", "reason": "Error", "startedAt": "2026-12-30T03:41:16Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 20s restarting failed container=work pod=periodic-6d59c86898-9d22k_ns(c0f13b00-cfda-47b9-800d-0b89033a6026)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod periodic-6d59c86898-9d22k_ns(c0f13b00-cfda-47b9-800d-0b89033a6026)", "lastTimestamp": "2026-12-30T03:41:37Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:42:04Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
init-fails:
  now: "2026-12-30T03:40:30Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "init-fails", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Never", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}, {"image": "busybox:1.37", "name": "setup"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "reason": "PodFailed", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:30Z", "reason": "Error", "startedAt": "2026-12-30T03:40:24Z"}}}
      - {"name": "setup", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 4, "finishedAt": "2026-12-30T03:40:26Z", "reason": "Error", "startedAt": "2026-12-30T03:40:25Z"}}}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "PodInitializing"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:24Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:26Z", "involvedObject": {"fieldPath": "spec.initContainers{setup}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Stopping container helper", "lastTimestamp": "2026-12-30T03:40:28Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
init-runs:
  now: "2026-12-30T03:43:56Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "init-runs", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}, {"image": "busybox:1.37", "name": "setup"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [helper work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:20Z"}}}
      - {"name": "setup", "ready": false, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:20Z"}}}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "PodInitializing"}}}
  events:
  - {"type": "Normal", "reason": "Pulling", "message": "Pulling image \"busybox:1.37\"", "lastTimestamp": "2026-12-30T03:40:19Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:20Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:20Z", "involvedObject": {"fieldPath": "spec.initContainers{setup}"}}
  - {"type": "Warning", "reason": "Unhealthy", "message": "Readiness probe failed: dial tcp 10.244.0.7:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:43:56Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
sidecar-unready:
  now: "2026-12-30T03:43:59Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "sidecar-unready", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [helper]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:23Z"}}}
      containerStatuses:
      - {"name": "work", "ready": true, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:24Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:23Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:24Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Unhealthy", "message": "Readiness probe failed: Get \"http://10.244.0.9:81/\": dial tcp 10.244.0.9:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:43:59Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
sidecar-crashes:
  now: "2026-12-30T03:40:45Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "sidecar-crashes", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always"}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:45Z", "message": "containers with unready status: [helper]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"lastState": {"terminated": {"exitCode": 5, "finishedAt": "2026-12-30T03:40:30Z", "reason": "Error", "startedAt": "2026-12-30T03:40:28Z"}}, "name": "helper", "ready": false, "restartCount": 2, "started": false, "state": {"terminated": {"exitCode": 5, "finishedAt": "2026-12-30T03:40:44Z", "reason": "Error", "startedAt": "2026-12-30T03:40:42Z"}}}
      containerStatuses:
      - {"name": "work", "ready": true, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:25Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:25Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:42Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container helper in pod sidecar-crashes_ns(3cd3875c-dd4d-42b8-a49d-8e87d4dead46)", "lastTimestamp": "2026-12-30T03:40:45Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
sidecar-starting:
  now: "2026-12-30T03:44:28Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "sidecar-starting", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "initContainers": [{"image": "busybox:1.37", "name": "helper", "restartPolicy": "Always", "startupProbe": {"failureThreshold": 999, "periodSeconds": 10, "successThreshold": 1, "tcpSocket": {"port": 81}, "timeoutSeconds": 1}}], "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [helper work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      initContainerStatuses:
      - {"name": "helper", "ready": false, "restartCount": 0, "started": false, "state": {"running": {"startedAt": "2026-12-30T03:40:25Z"}}}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "PodInitializing"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:25Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
  - {"type": "Warning", "reason": "Unhealthy", "message": "Startup probe failed: dial tcp 10.244.0.10:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:44:28Z", "involvedObject": {"fieldPath": "spec.initContainers{helper}"}}
too-big:
  now: "2026-12-30T03:40:18Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "too-big", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "resources": {"requests": {"cpu": "500"}}}]}
    status:
      phase: "Failed"
      reason: "OutOfcpu"
      message: "Pod was rejected: Node didn't have enough resource: cpu, requested: 500000, used: 850, capacity: 2000"
  events:
  - {"type": "Warning", "reason": "OutOfcpu", "message": "Node didn't have enough resource: cpu, requested: 500000, used: 850, capacity: 2000", "lastTimestamp": "2026-12-30T03:40:18Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "too-big"}}
misplaced:
  now: "2026-12-30T03:40:18Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "misplaced", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      reason: "NodeAffinity"
      message: "Pod was rejected: Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
  events:
  - {"type": "Warning", "reason": "NodeAffinity", "message": "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector", "lastTimestamp": "2026-12-30T03:40:18Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "misplaced"}}
port-taken:
  now: "2026-12-30T03:40:31Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "port-taken", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:31Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      reason: "NodePorts"
      message: "Pod was rejected: Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"
  events:
  - {"type": "Warning", "reason": "NodePorts", "message": "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports", "lastTimestamp": "2026-12-30T03:40:31Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "port-taken"}}
sysctl:
  now: "2026-12-30T03:40:18Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "sysctl", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      reason: "SysctlForbidden"
      message: "Pod was rejected: forbidden sysctl: \"kernel.msgmax\" not allowlisted"
  events:
  - {"type": "Warning", "reason": "SysctlForbidden", "message": "forbidden sysctl: \"kernel.msgmax\" not allowlisted", "lastTimestamp": "2026-12-30T03:40:18Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "sysctl"}}
sysctl-placed:
  now: "2026-12-30T03:40:18Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "sysctl", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Pending"
  events:
  - {"type": "Warning", "reason": "SysctlForbidden", "message": "forbidden sysctl: \"kernel.msgmax\" not allowlisted", "lastTimestamp": "2026-12-30T03:40:18Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "sysctl"}}
evicted:
  now: "2026-12-30T03:40:51Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "evicted", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "volumeMounts": [{"mountPath": "/data", "name": "data"}]}]}
    status:
      phase: "Failed"
      reason: "Evicted"
      message: "Usage of EmptyDir volume \"data\" exceeds the limit \"1Mi\". "
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:51Z", "reason": "PodFailed", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:51Z", "reason": "Error", "startedAt": "2026-12-30T03:40:25Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:25Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Evicted", "message": "Usage of EmptyDir volume \"data\" exceeds the limit \"1Mi\". ", "lastTimestamp": "2026-12-30T03:40:49Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "evicted"}}
  - {"type": "Normal", "reason": "Killing", "message": "Stopping container work", "lastTimestamp": "2026-12-30T03:40:49Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
deadline:
  now: "2026-12-30T03:40:42Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "deadline", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Failed"
      reason: "DeadlineExceeded"
      message: "Pod was active on the node longer than the specified deadline"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:38Z", "reason": "PodFailed", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:41Z", "reason": "Error", "startedAt": "2026-12-30T03:40:23Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:23Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Stopping container work", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "DeadlineExceeded", "message": "Pod was active on the node longer than the specified deadline", "lastTimestamp": "2026-12-30T03:40:42Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "deadline"}}
liveness:
  now: "2026-12-30T03:40:46Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "liveness", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:36Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 0, "finishedAt": "2026-12-30T03:40:35Z", "reason": "Completed", "startedAt": "2026-12-30T03:40:31Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 10s restarting failed container=work pod=liveness_ns(a65a4460-ae16-4fcf-9bc5-93a6e2c23616)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Warning", "reason": "Unhealthy", "message": "Liveness probe failed: Get \"http://10.244.0.14:81/\": dial tcp 10.244.0.14:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:40:35Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Container work failed liveness probe, will be restarted", "lastTimestamp": "2026-12-30T03:40:35Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod liveness_ns(a65a4460-ae16-4fcf-9bc5-93a6e2c23616)", "lastTimestamp": "2026-12-30T03:40:36Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:46Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
startup:
  now: "2026-12-30T03:40:57Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "startup", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "startupProbe": {"failureThreshold": 2, "periodSeconds": 2, "successThreshold": 1, "tcpSocket": {"port": 81}, "timeoutSeconds": 1}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:43Z", "reason": "Error", "startedAt": "2026-12-30T03:40:37Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 10s restarting failed container=work pod=startup_ns(957eacd3-cafb-4ec5-bf42-357f2a9633d3)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Warning", "reason": "Unhealthy", "message": "Startup probe failed: dial tcp 10.244.0.13:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Container work failed startup probe, will be restarted", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod startup_ns(957eacd3-cafb-4ec5-bf42-357f2a9633d3)", "lastTimestamp": "2026-12-30T03:40:43Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:57Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
startup-once:
  now: "2026-12-30T03:40:37Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "startup", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "startupProbe": {"failureThreshold": 2, "periodSeconds": 2, "successThreshold": 1, "tcpSocket": {"port": 81}, "timeoutSeconds": 1}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:31Z", "reason": "Error", "startedAt": "2026-12-30T03:40:25Z"}}, "name": "work", "ready": false, "restartCount": 1, "started": false, "state": {"running": {"startedAt": "2026-12-30T03:40:31Z"}}}
  events:
  - {"type": "Warning", "reason": "Unhealthy", "message": "Startup probe failed: dial tcp 10.244.0.13:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:40:35Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Container work failed startup probe, will be restarted", "lastTimestamp": "2026-12-30T03:40:35Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:37Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
startup-running:
  now: "2026-12-30T03:40:43Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "startup", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:18Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "startupProbe": {"failureThreshold": 2, "periodSeconds": 2, "successThreshold": 1, "tcpSocket": {"port": 81}, "timeoutSeconds": 1}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:18Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:37Z", "reason": "Error", "startedAt": "2026-12-30T03:40:31Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"running": {"startedAt": "2026-12-30T03:40:37Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:37Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Unhealthy", "message": "Startup probe failed: dial tcp 10.244.0.13:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "Container work failed startup probe, will be restarted", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod startup_ns(957eacd3-cafb-4ec5-bf42-357f2a9633d3)", "lastTimestamp": "2026-12-30T03:40:43Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
no-command:
  now: "2026-12-30T03:40:28Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "no-command", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 128, "finishedAt": "2026-12-30T03:40:26Z", "message": "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"/bin/app\": stat /bin/app: no such file or directory: unknown", "reason": "StartError", "startedAt": "1970-01-01T00:00:00Z"}}, "name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"message": "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"/bin/app\": stat /bin/app: no such file or directory: unknown", "reason": "RunContainerError"}}}
  events:
  - {"type": "Warning", "reason": "Failed", "message": "Error: failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"/bin/app\": stat /bin/app: no such file or directory: unknown", "lastTimestamp": "2026-12-30T03:40:28Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
no-command-backoff:
  now: "2026-12-30T03:41:03Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "no-command", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 128, "finishedAt": "2026-12-30T03:40:40Z", "message": "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"/bin/app\": stat /bin/app: no such file or directory: unknown", "reason": "StartError", "startedAt": "1970-01-01T00:00:00Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 20s restarting failed container=work pod=no-command_ns(54242bb8-2421-4ffe-915b-64c78384d448)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Warning", "reason": "Failed", "message": "Error: failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"/bin/app\": stat /bin/app: no such file or directory: unknown", "lastTimestamp": "2026-12-30T03:41:02Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod no-command_ns(54242bb8-2421-4ffe-915b-64c78384d448)", "lastTimestamp": "2026-12-30T03:41:03Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
no-config:
  now: "2026-12-30T03:44:37Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "no-config", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"message": "configmap \"absent\" not found", "reason": "CreateContainerConfigError"}}}
  events:
  - {"type": "Warning", "reason": "Failed", "message": "Error: configmap \"absent\" not found", "lastTimestamp": "2026-12-30T03:44:37Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
hook:
  now: "2026-12-30T03:40:31Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "hook", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "lifecycle": {"postStart": {"exec": {}}}, "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:27Z", "reason": "Error", "startedAt": "2026-12-30T03:40:24Z"}}, "name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"message": "Exec lifecycle hook ([sh -c exit 7]) for Container \"work\" in Pod \"hook_ns(9b989128-5ea3-498b-8274-7650fd540068)\" failed - error: command 'sh -c exit 7' exited with 7: , message: \"\"", "reason": "PostStartHookError"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:28Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "FailedPostStartHook", "message": "PostStartHook failed", "lastTimestamp": "2026-12-30T03:40:28Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "FailedPostStartHook", "lastTimestamp": "2026-12-30T03:40:28Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod hook_ns(9b989128-5ea3-498b-8274-7650fd540068)", "lastTimestamp": "2026-12-30T03:40:31Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
hook-backoff:
  now: "2026-12-30T03:41:16Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "hook", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "lifecycle": {"postStart": {"exec": {}}}, "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:46Z", "reason": "Error", "startedAt": "2026-12-30T03:40:44Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 20s restarting failed container=work pod=hook_ns(9b989128-5ea3-498b-8274-7650fd540068)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:41:14Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "FailedPostStartHook", "message": "PostStartHook failed", "lastTimestamp": "2026-12-30T03:41:14Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Killing", "message": "FailedPostStartHook", "lastTimestamp": "2026-12-30T03:41:14Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod hook_ns(9b989128-5ea3-498b-8274-7650fd540068)", "lastTimestamp": "2026-12-30T03:41:16Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
hook-hangs:
  now: "2026-12-30T03:40:25Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "hook-hangs", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "lifecycle": {"postStart": {"exec": {}}}, "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:19Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "ContainerCreating"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:25Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
quits:
  now: "2026-12-30T03:40:42Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "quits", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:19Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:42Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 0, "finishedAt": "2026-12-30T03:40:28Z", "reason": "Completed", "startedAt": "2026-12-30T03:40:27Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"terminated": {"exitCode": 0, "finishedAt": "2026-12-30T03:40:41Z", "reason": "Completed", "startedAt": "2026-12-30T03:40:41Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod quits_ns(b2eb83a2-5936-4517-b236-14637721906d)", "lastTimestamp": "2026-12-30T03:40:42Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
oom:
  now: "2026-12-30T03:41:03Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "oom", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:20Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "resources": {"limits": {"memory": "32Mi"}, "requests": {"memory": "32Mi"}}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:41Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"lastState": {"terminated": {"exitCode": 137, "finishedAt": "2026-12-30T03:40:40Z", "reason": "OOMKilled", "startedAt": "2026-12-30T03:40:39Z"}}, "name": "work", "ready": false, "resources": {"limits": {"memory": "32Mi"}, "requests": {"memory": "32Mi"}}, "restartCount": 2, "started": false, "state": {"waiting": {"message": "back-off 20s restarting failed container=work pod=oom_ns(cffdf58c-5958-4599-bd34-406362e14c88)", "reason": "CrashLoopBackOff"}}}
  events:
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod oom_ns(cffdf58c-5958-4599-bd34-406362e14c88)", "lastTimestamp": "2026-12-30T03:40:41Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:41:03Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
second-crashes:
  now: "2026-12-30T03:41:00Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "second-crashes", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:20Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "front"}, {"image": "busybox:1.37", "name": "work"}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:20Z", "message": "containers with unready status: [front work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "front", "ready": false, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:24Z"}}}
      - {"lastState": {"terminated": {"exitCode": 6, "finishedAt": "2026-12-30T03:40:27Z", "reason": "Error", "startedAt": "2026-12-30T03:40:27Z"}}, "name": "work", "ready": false, "restartCount": 2, "started": false, "state": {"terminated": {"exitCode": 6, "finishedAt": "2026-12-30T03:40:38Z", "reason": "Error", "startedAt": "2026-12-30T03:40:38Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:24Z", "involvedObject": {"fieldPath": "spec.containers{front}"}}
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container work in pod second-crashes_ns(d55e02bb-3314-4d05-9e1a-3805a4a1db69)", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Unhealthy", "message": "Readiness probe failed: dial tcp 10.244.0.25:81: connect: connection refused", "lastTimestamp": "2026-12-30T03:41:00Z", "involvedObject": {"fieldPath": "spec.containers{front}"}}
deferred:
  now: "2026-12-30T03:40:58Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "deferred", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:20Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "resources": {"requests": {"cpu": "2"}}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:58Z", "message": "Node didn't have enough resource: cpu, requested: 2000, used: 860, capacity: 2000", "reason": "Deferred", "status": "True", "type": "PodResizePending"}
      - {"lastTransitionTime": "2026-12-30T03:40:22Z", "status": "True", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": true, "resources": {"requests": {"cpu": "10m"}}, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:40:22Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:40:22Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "ResizeDeferred", "message": "Pod resize OutOfcpu: {\"containers\":[{\"name\":\"work\",\"resources\":{\"requests\":{\"cpu\":\"2\"}}}],\"generation\":2,\"error\":\"Node didn't have enough resource: cpu, requested: 2000, used: 860, capacity: 2000\"}", "lastTimestamp": "2026-12-30T03:40:58Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "deferred"}}
no-image:
  now: "2026-12-30T03:40:51Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "no-image", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:20Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:absent", "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:21Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"message": "Back-off pulling image \"busybox:absent\": ErrImagePull: rpc error: code = NotFound desc = failed to pull and unpack image \"docker.io/library/busybox:absent\": failed to resolve reference \"docker.io/library/busybox:absent\": docker.io/library/busybox:absent: not found", "reason": "ImagePullBackOff"}}}
  events:
  - {"type": "Warning", "reason": "Failed", "message": "Error: ImagePullBackOff", "lastTimestamp": "2026-12-30T03:40:25Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "Pulling", "message": "Pulling image \"busybox:absent\"", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Failed", "message": "Failed to pull image \"busybox:absent\": rpc error: code = NotFound desc = failed to pull and unpack image \"docker.io/library/busybox:absent\": failed to resolve reference \"docker.io/library/busybox:absent\": docker.io/library/busybox:absent: not found", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "Failed", "message": "Error: ErrImagePull", "lastTimestamp": "2026-12-30T03:40:39Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Normal", "reason": "BackOff", "message": "Back-off pulling image \"busybox:absent\"", "lastTimestamp": "2026-12-30T03:40:51Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
never-pulled:
  now: "2026-12-30T03:42:43Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "never-pulled", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:21Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:absent", "name": "work"}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:21Z", "message": "containers with unready status: [work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"message": "Container image \"busybox:absent\" is not present with pull policy of Never", "reason": "ErrImageNeverPull"}}}
  events:
  - {"type": "Warning", "reason": "Failed", "message": "Error: ErrImageNeverPull", "lastTimestamp": "2026-12-30T03:42:28Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "ErrImageNeverPull", "message": "Container image \"busybox:absent\" is not present with pull policy of Never", "lastTimestamp": "2026-12-30T03:42:43Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
no-volume:
  now: "2026-12-30T03:44:31Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "no-volume", "namespace": "ns", "creationTimestamp": "2026-12-30T03:40:21Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "front"}, {"image": "busybox:1.37", "name": "work", "volumeMounts": [{"mountPath": "/settings", "name": "settings"}]}]}
    status:
      phase: "Pending"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:40:21Z", "message": "containers with unready status: [front work]", "reason": "ContainersNotReady", "status": "False", "type": "Ready"}
      containerStatuses:
      - {"name": "front", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "ContainerCreating"}}}
      - {"name": "work", "ready": false, "restartCount": 0, "started": false, "state": {"waiting": {"reason": "ContainerCreating"}}}
  events:
  - {"type": "Warning", "reason": "FailedMount", "message": "MountVolume.SetUp failed for volume \"settings\" : configmap \"absent\" not found", "lastTimestamp": "2026-12-30T03:44:31Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "no-volume"}}
infeasible:
  now: "2026-12-30T03:47:27Z"
  pod:
    apiVersion: v1
    kind: Pod
    metadata: {"name": "infeasible", "namespace": "ns", "creationTimestamp": "2026-12-30T03:47:12Z"}
    spec: {"nodeName": "node-1", "restartPolicy": "Always", "containers": [{"image": "busybox:1.37", "name": "work", "resources": {"limits": {"cpu": "60m", "memory": "32Mi"}, "requests": {"cpu": "60m", "memory": "32Mi"}}}]}
    status:
      phase: "Running"
      conditions:
      - {"lastTransitionTime": "2026-12-30T03:47:27Z", "message": "Resize is infeasible for Guaranteed Pods alongside CPU Manager policy \"static\"", "reason": "Infeasible", "status": "True", "type": "PodResizePending"}
      - {"lastTransitionTime": "2026-12-30T03:47:15Z", "status": "True", "type": "Ready"}
      containerStatuses:
      - {"name": "work", "ready": true, "resources": {"limits": {"cpu": "50m", "memory": "32Mi"}, "requests": {"cpu": "50m", "memory": "32Mi"}}, "restartCount": 0, "started": true, "state": {"running": {"startedAt": "2026-12-30T03:47:15Z"}}}
  events:
  - {"type": "Normal", "reason": "Started", "message": "Container started", "lastTimestamp": "2026-12-30T03:47:15Z", "involvedObject": {"fieldPath": "spec.containers{work}"}}
  - {"type": "Warning", "reason": "ResizeInfeasible", "message": "Pod resize Infeasible: {\"containers\":[{\"name\":\"work\",\"resources\":{\"limits\":{\"cpu\":\"60m\",\"memory\":\"32Mi\"},\"requests\":{\"cpu\":\"60m\",\"memory\":\"32Mi\"}}}],\"generation\":2,\"error\":\"Resize is infeasible for Guaranteed Pods alongside CPU Manager policy \\\"static\\\"\"}", "lastTimestamp": "2026-12-30T03:47:27Z", "source": {"component": "kubelet", "host": "node-1"}, "involvedObject": {"name": "infeasible"}}
