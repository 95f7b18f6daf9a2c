{{- $config := include "flyball.config" . }}
{{- range $name, $slice := .Values.slices }}
{{- if $slice.enabled }}
{{- $account := printf "flyball-%s" $name }}
{{- $labels := include "flyball.labels" $name }}
{{- $mounts := prepend ($slice.mounts | default list) (dict "configMap" $account "path" "/etc/flyball") }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $account }}-leases
  labels: {{- $labels | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: flyball-system, name: {{ $account }}}
      resourceRules:
        - verbs: [get, create, update]
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["*"]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $account }}
  namespace: flyball-system
  labels: {{- $labels | nindent 4 }}
data:
  flyball.yaml: {{ $config | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $account }}
  namespace: flyball-system
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $slice.replicas | default (max 2 ($slice.shards | default 1)) }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        flyball.io/config-hash: {{ sha256sum $config | quote }}
    spec:
      serviceAccountName: {{ $account }}
      priorityClassName: system-cluster-critical
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") ($slice.nodeSelector | default dict) | toJson }}
      {{- with $slice.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      volumes:
        {{- range $i, $mount := $mounts }}
        - name: files-{{ $i }}
          {{- if $mount.secret }}
          secret: {secretName: {{ $mount.secret | toJson }}}
          {{- else }}
          configMap: {name: {{ required "a mount needs either secret or configMap" $mount.configMap | toJson }}}
          {{- end }}
        {{- end }}
      containers:
        - name: flyball
          image: {{ $.Values.image | toJson }}
          args: [run, --config=/etc/flyball/flyball.yaml, --slice={{ $name }}, "--serve=:8080"]
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            {{- range $i, $mount := $mounts }}
            - {name: files-{{ $i }}, mountPath: {{ $mount.path | toJson }}, readOnly: true}
            {{- end }}
          livenessProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 12}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
          resources: {{ $slice.resources | default (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
{{- end }}
