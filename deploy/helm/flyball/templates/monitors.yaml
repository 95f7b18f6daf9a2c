{{- range $name, $slice := .Values.slices }}
{{- $monitor := (include "flyball.podValues" (list $.Values $slice) | fromJson).serviceMonitor | default dict }}
{{- if and $slice.enabled $monitor.enabled }}
{{- $labels := include "flyball.labels" $name | fromYaml }}
---
apiVersion: v1
kind: Service
metadata: {{- include "flyball.metadata" $name | nindent 2 }}
spec:
  clusterIP: None
  selector: {{ toJson $labels }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: flyball-{{ $name }}
  namespace: flyball-system
  labels: {{ merge (dict) $labels ($monitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  endpoints:
    - port: http
      {{- with $monitor.interval }}
      interval: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
