{{- /* These are also the selector of a slice's Deployment, which no upgrade can change. */}}
{{- define "flyball.labels" -}}
app.kubernetes.io/name: flyball
flyball.io/slice: {{ . | quote }}
{{- end }}

{{- define "flyball.metadata" -}}
name: flyball-{{ . }}
namespace: flyball-system
labels: {{- include "flyball.labels" . | nindent 2 }}
{{- end }}

{{- define "flyball.podKeys" -}}
priorityClassName imagePullSecrets imagePullPolicy extraArgs env envFrom extraVolumes extraVolumeMounts podLabels podAnnotations
nodeSelector tolerations affinity topologySpreadConstraints resources podSecurityContext serviceAccount serviceMonitor
{{- end }}

{{- /*
The values of a slice's pods, from a list of .Values and the slice. Any of them may be missing, since
`helm upgrade --reuse-values` does not read this chart's values.yaml.
*/}}
{{- define "flyball.podValues" -}}
{{- $values := dict "priorityClassName" "system-cluster-critical" }}
{{- range $source := . }}
{{- range $key := regexSplit "\\s" (include "flyball.podKeys" $) -1 }}
{{- if hasKey $source $key }}
{{- $_ := set $values $key (get $source $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{- define "flyball.config" -}}
{{- $slices := list }}
{{- range $name, $slice := .Values.slices }}
{{- if $slice.enabled }}
{{- $config := set (omit $slice "enabled" "roles") "name" $name }}
{{- range regexSplit "\\s" (include "flyball.podKeys" $) -1 }}
{{- $config = omit $config . }}
{{- end }}
{{- $slices = append $slices $config }}
{{- end }}
{{- end }}
{{- merge (dict "apiVersion" "flyball.io/v1alpha1" "kind" "Config" "slices" $slices) (.Values.settings | default dict) | toYaml }}
{{- end }}
