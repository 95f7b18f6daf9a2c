{{- /*
A slice's pod template, from a dict of name, slice, values, replicas, image and config.
It is that of `flyball manifests`, whose source in internal/cli/manifests/manifest gives the reasons.
*/}}
{{- define "flyball.pod" -}}
{{- $values := .values }}
{{- $labels := include "flyball.labels" .name | fromYaml }}
{{- $mounts := .slice.mounts | default list }}
{{- $user := $values.podSecurityContext | default (dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532) }}
{{- if not $user.seccompProfile }}
{{- $_ := set $user "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- end }}
{{- $affinity := $values.affinity | default dict }}
{{- if not $affinity.podAntiAffinity }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $labels) "matchLabelKeys" (list "pod-template-hash") }}
{{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term))) }}
{{- end }}
{{- $spread := $values.topologySpreadConstraints | default (list
  (dict "maxSkew" (max 1 (sub .replicas 1)) "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "DoNotSchedule")) }}
{{- range $spread }}
{{- if not (hasKey . "labelSelector") }}
{{- $_ := set . "labelSelector" (dict "matchLabels" $labels) }}
{{- $_ = set . "matchLabelKeys" (list "pod-template-hash") }}
{{- end }}
{{- end -}}
metadata:
  labels: {{ merge (dict) $labels ($values.podLabels | default dict) | toJson }}
  annotations: {{ merge (dict "flyball.io/config" .config) ($values.podAnnotations | default dict) | toJson }}
spec:
  serviceAccountName: flyball-{{ .name }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ toJson . }}
  {{- end }}
  {{- with $values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict) | toJson }}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
    {{- range $values.tolerations }}
    - {{ toJson . }}
    {{- end }}
  affinity: {{ toJson $affinity }}
  topologySpreadConstraints: {{ toJson $spread }}
  securityContext: {{ toJson $user }}
  volumes:
    - name: flyball-config
      downwardAPI:
        items:
          - {path: flyball.yaml, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['flyball.io/config']"}}
    {{- range $i, $mount := $mounts }}
    - name: files-{{ add1 $i }}
      {{- if $mount.secret }}
      secret: {secretName: {{ $mount.secret | toJson }}}
      {{- else }}
      configMap: {name: {{ $mount.configMap | toJson }}}
      {{- end }}
    {{- end }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
  containers:
    - name: flyball
      image: {{ .image | toJson }}
      {{- with $values.imagePullPolicy }}
      imagePullPolicy: {{ toJson . }}
      {{- end }}
      args: {{ concat (list "run" "--config=/etc/flyball/flyball.yaml" (printf "--slice=%s" .name) "--serve=:8080") ($values.extraArgs | default list) | toJson }}
      {{- with $values.env }}
      env: {{ toJson . }}
      {{- end }}
      {{- with $values.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      ports:
        - {name: http, containerPort: 8080}
      volumeMounts:
        - {name: flyball-config, mountPath: /etc/flyball, readOnly: true}
        {{- range $i, $mount := $mounts }}
        - {name: files-{{ add1 $i }}, mountPath: {{ $mount.path | toJson }}, readOnly: true}
        {{- end }}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      livenessProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 12}
      readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
      lifecycle: {preStop: {sleep: {seconds: 5}}}
      resources: {{ $values.resources | default (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) | toJson }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
{{- end }}
