{{- define "flyball.labels" -}}
app.kubernetes.io/name: flyball
flyball.io/slice: {{ . | quote }}
{{- end }}

{{- define "flyball.config" -}}
{{- $slices := list }}
{{- range $name, $slice := .Values.slices }}
{{- if $slice.enabled }}
{{- $slices = append $slices (set (omit $slice "enabled" "roles" "resources" "nodeSelector" "tolerations") "name" $name) }}
{{- end }}
{{- end }}
{{- merge (dict "apiVersion" "flyball.io/v1alpha1" "kind" "Config" "slices" $slices) .Values.settings | toYaml }}
{{- end }}
