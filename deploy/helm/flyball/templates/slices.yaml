{{- $config := include "flyball.config" . }}
{{- if gt (len $config) 131072 }}
{{- fail (printf "the config has %d bytes, and a pod template holds at most 128 KiB of it" (len $config)) }}
{{- end }}
{{- range $name, $slice := .Values.slices }}
{{- if $slice.enabled }}
{{- $account := printf "flyball-%s" $name }}
{{- $labels := include "flyball.labels" $name }}
{{- $values := include "flyball.podValues" (list $.Values $slice) | fromJson }}
{{- $replicas := $slice.replicas | default (max 2 ($slice.shards | default 1)) }}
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
{{- /* Pods of chart 0.1.0 mount this. It stays as it is, since they must be able to start while an upgrade is stalled. */}}
{{- $mounted := lookup "v1" "ConfigMap" "flyball-system" $account }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $mounted) $.Release.Name }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "flyball.metadata" $name | nindent 2 }}
data: {{ toJson $mounted.data }}
{{- end }}
{{- with $values.priorityClassName }}
---
# Some clusters allow a priority class only where a quota covers it. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "flyball.metadata" $name | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ toJson . }}]}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "flyball.metadata" $name | nindent 2 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "flyball.metadata" $name | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    {{- include "flyball.pod" (dict "name" $name "slice" $slice "values" $values "replicas" $replicas "image" $.Values.image "config" $config) | nindent 4 }}
{{- end }}
{{- end }}
