# Every key for pods, and a slice that differs in each way that it can.
priorityClassName: system-node-critical
imagePullSecrets: [{name: registry}]
imagePullPolicy: Always
extraArgs: [--log-format=json]
env: [{name: TEXT, value: "no: {{ .Values }}\n--- #"}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
envFrom: [{secretRef: {name: cloud}}]
extraVolumes: [{name: pki, hostPath: {path: /etc/kubernetes/pki}}]
extraVolumeMounts: [{name: pki, mountPath: /pki, readOnly: true}]
podLabels: {team: "007"}
podAnnotations: {prometheus.io/scrape: "true"}
nodeSelector: {node-role.kubernetes.io/control-plane: ""}
tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 8640000}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}]
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
  - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {team: "007"}}}
resources: {limits: {cpu: "2", memory: 1Gi}}
podSecurityContext: {runAsUser: 0, fsGroup: 1000660000}
serviceAccount: {annotations: {example.com/role: common}}
serviceMonitor: {enabled: true, labels: {release: prometheus}, interval: 15s}
slices:
  federation:
    priorityClassName: ""
    env: []
    affinity: {}
    resources: {}
    podSecurityContext: {}
    topologySpreadConstraints: []
    podLabels: {other: label}
    serviceAccount: {annotations: {example.com/role: dns}}
    serviceMonitor: {enabled: false}
