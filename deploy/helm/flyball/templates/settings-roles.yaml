{{- /* The rights that settings add to a slice's roles. Roles that the user gives must have them already. */}}
{{- $settings := .Values.settings | default dict }}
{{- $given := dict
  "client.stockAccounts" (dig "client" "stockAccounts" false $settings)
  "openShift" (kindIs "map" $settings.openShift)
  "serve.https" (kindIs "map" (dig "serve" "https" false $settings)) }}
{{- $_ := set $given "openShift with client.stockAccounts" (and $given.openShift (get $given "client.stockAccounts")) }}
{{- $generated := .Files.Get "roles/by_setting.yaml" | fromYaml }}
{{- range $name, $slice := .Values.slices }}
{{- if and $slice.enabled (not $slice.roles) }}

{{- /* The rules by namespace, where "" is the whole cluster. */}}
{{- $rules := dict "" list }}
{{- range $setting, $byNamespace := get $generated $name | default dict }}
{{- if get $given $setting }}
{{- range $namespace, $added := $byNamespace }}
{{- $_ := set $rules $namespace (concat (get $rules $namespace | default list) $added) }}
{{- end }}
{{- end }}
{{- end }}
{{- $clusterRules := get $rules "" }}
{{- range $slice.incumbents }}
{{- if ne .namespace "kube-system" }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $clusterRules = append $clusterRules (merge (dict "resourceNames" (list .name) "verbs" (list "get" "list" "update" "watch")) $leases) }}
{{- $clusterRules = append $clusterRules (merge (dict "verbs" (list "create")) $leases) }}
{{- end }}
{{- if .createNamespace }}
{{- $namespaces := dict "apiGroups" (list "") "resources" (list "namespaces") }}
{{- $clusterRules = append $clusterRules (merge (dict "resourceNames" (list .namespace) "verbs" (list "get")) $namespaces) }}
{{- $clusterRules = append $clusterRules (merge (dict "verbs" (list "create")) $namespaces) }}
{{- end }}
{{- end }}
{{- $_ := set $rules "" $clusterRules }}

{{- range $namespace, $list := $rules }}
{{- if $list }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (printf "flyball:%s:settings" $name) "labels" (include "flyball.labels" $name | fromYaml) }}
{{- if $namespace }}
{{- $_ := set $metadata "namespace" $namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ uniq $list | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson $metadata.name }}}
subjects:
  - {kind: ServiceAccount, namespace: flyball-system, name: flyball-{{ $name }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
