{{- if ne .Release.Namespace "flyball-system" }}
{{- fail "flyball runs in one namespace: pass --namespace flyball-system --create-namespace" }}
{{- end }}
{{- range $name, $slice := .Values.slices }}
{{- if $slice.enabled }}
{{- $roles := $slice.roles | default ($.Files.Get (printf "roles/%s.yaml" $name)) }}
{{- $roles = required (printf "slices.%s.roles must hold the output of `flyball rbac --slice=%s`" $name $name) $roles }}
{{- range regexSplit "(?m)^---\\s*$" $roles -1 }}
{{- $object := fromYaml . }}
{{- if $object.Error }}
{{- fail (printf "slices.%s.roles: %s" $name $object.Error) }}
{{- end }}
{{- if and $object.kind (ne $object.kind "Namespace") }}
{{- /* An upgrade must leave alone the rules that role-follower has filled in. */}}
{{- if not $object.rules }}
{{- $object = omit $object "rules" }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
