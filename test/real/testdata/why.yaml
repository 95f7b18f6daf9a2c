# What TestWhy asks about. Each is broken in the way that its name says.
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      initContainers:
      - {name: helper, image: "busybox:1.37", command: [sleep, "9999"], restartPolicy: Always}
      containers:
      - {name: work, image: "busybox:1.37", command: [sh, -c, "sleep 2; echo private >/dev/termination-log; exit 9"]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: periodic}
spec:
  selector: {matchLabels: {app: periodic}}
  template:
    metadata: {labels: {app: periodic}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: work, image: "busybox:1.37", command: [sh, -c, "sleep 20; exit 3"]}
---
apiVersion: v1
kind: Pod
metadata: {name: init-fails}
spec:
  terminationGracePeriodSeconds: 1
  restartPolicy: Never
  initContainers:
  - {name: helper, image: "busybox:1.37", command: [sleep, "9999"], restartPolicy: Always}
  - {name: setup, image: "busybox:1.37", command: [sh, -c, "exit 4"]}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: init-runs}
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
  - {name: helper, image: "busybox:1.37", command: [sleep, "9999"], restartPolicy: Always, readinessProbe: {tcpSocket: {port: 81}}}
  - {name: setup, image: "busybox:1.37", command: [sleep, "9999"]}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: sidecar-unready}
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
  - {name: helper, image: "busybox:1.37", command: [sleep, "9999"], restartPolicy: Always, readinessProbe: {httpGet: {port: 81}}}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: sidecar-crashes}
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
  - {name: helper, image: "busybox:1.37", command: [sh, -c, "sleep 2; exit 5"], restartPolicy: Always}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: sidecar-starting}
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
  - {name: helper, image: "busybox:1.37", command: [sleep, "9999"], restartPolicy: Always, startupProbe: {tcpSocket: {port: 81}, failureThreshold: 999}}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: too-big}
spec:
  terminationGracePeriodSeconds: 1
  nodeName: node-1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], resources: {requests: {cpu: "500"}}}
---
apiVersion: v1
kind: Pod
metadata: {name: misplaced}
spec:
  terminationGracePeriodSeconds: 1
  nodeName: node-1
  nodeSelector: {disk: none}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: port-holder}
spec:
  terminationGracePeriodSeconds: 1
  nodeName: node-1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], ports: [{containerPort: 80, hostPort: 8099}]}
---
apiVersion: v1
kind: Pod
metadata: {name: sysctl}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {sysctls: [{name: kernel.msgmax, value: "9000"}]}
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: evicted}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, emptyDir: {sizeLimit: 1Mi}}]
  containers:
  - {name: work, image: "busybox:1.37", command: [sh, -c, "dd if=/dev/zero of=/data/file bs=1M count=3; sleep 9999"], volumeMounts: [{name: data, mountPath: /data}]}
---
apiVersion: v1
kind: Pod
metadata: {name: deadline}
spec:
  terminationGracePeriodSeconds: 1
  activeDeadlineSeconds: 20
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"]}
---
apiVersion: v1
kind: Pod
metadata: {name: liveness}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sh, -c, "trap 'exit 0' TERM; sleep 9999 & wait"], livenessProbe: {httpGet: {port: 81}, initialDelaySeconds: 3, periodSeconds: 2, failureThreshold: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: startup}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], startupProbe: {tcpSocket: {port: 81}, periodSeconds: 2, failureThreshold: 2}}
---
apiVersion: v1
kind: Pod
metadata: {name: escapes}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], readinessProbe: {exec: {command: [sh, -c, 'printf "a\033[2Jb\nc"; exit 1']}}}
---
apiVersion: v1
kind: Pod
metadata: {name: no-command}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [/bin/app]}
---
apiVersion: v1
kind: Pod
metadata: {name: no-config}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], envFrom: [{configMapRef: {name: absent}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: root}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], securityContext: {runAsNonRoot: true}}
---
apiVersion: v1
kind: Pod
metadata: {name: hook}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], lifecycle: {postStart: {exec: {command: [sh, -c, "exit 7"]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: hook-hangs}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], lifecycle: {postStart: {exec: {command: [sleep, "9999"]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: quits}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: ["true"]}
---
apiVersion: v1
kind: Pod
metadata: {name: oom}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sh, -c, "sleep 1; dd if=/dev/zero of=/dev/null bs=200M count=1"], resources: {limits: {memory: 32Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: second-crashes}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: front, image: "busybox:1.37", command: [sleep, "9999"], readinessProbe: {tcpSocket: {port: 81}}}
  - {name: work, image: "busybox:1.37", command: [sh, -c, "exit 6"]}
---
apiVersion: v1
kind: Pod
metadata: {name: infeasible}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], resources: {limits: {cpu: 50m, memory: 32Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: deferred}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], resources: {requests: {cpu: 10m}}}
---
apiVersion: v1
kind: Pod
metadata: {name: no-image}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:absent"}
---
apiVersion: v1
kind: Pod
metadata: {name: never-pulled}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - {name: work, image: "busybox:absent", imagePullPolicy: Never}
---
apiVersion: v1
kind: Pod
metadata: {name: no-volume}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: settings, configMap: {name: absent}}]
  containers:
  - {name: front, image: "busybox:1.37", command: [sleep, "9999"]}
  - {name: work, image: "busybox:1.37", command: [sleep, "9999"], volumeMounts: [{name: settings, mountPath: /settings}]}
