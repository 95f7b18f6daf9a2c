{{/* shop.pod is the pod template of a tier, given as (list $ NAME). Each tier runs its script of the ConfigMap. */}}
{{- define "shop.pod" }}
{{- $root := index . 0 }}
{{- $tier := index . 1 }}
metadata:
  labels: {app.kubernetes.io/instance: {{ $root.Release.Name }}, tier: {{ $tier }}}
  annotations: {sandbox.flyball.io/linger: 1s}
spec:
  serviceAccountName: shop
  terminationGracePeriodSeconds: {{ add1 $root.Values.stopSeconds }}
  containers:
    - name: main
      image: {{ $root.Values.image }}
      command: [httpd, -f, -p, "8080", -h, /www]
      env:
        - {name: EDITION, value: {{ quote $root.Values.edition }}}
      readinessProbe:
        httpGet: {port: 8080, path: /cgi-bin/{{ $tier }}}
        # The front end is the last to start, by longer than the others take to stop.
        initialDelaySeconds: {{ ternary (add $root.Values.stopSeconds 10) 0 (eq $tier "front") }}
        periodSeconds: 2
        timeoutSeconds: 10
      lifecycle:
        preStop: {sleep: {seconds: {{ $root.Values.stopSeconds }}}}
      volumeMounts:
        - {name: scripts, mountPath: /www/cgi-bin}
        - {name: password, mountPath: /password}
        {{- if eq $tier "db" }}
        - {name: data, mountPath: /data}
        {{- end }}
  volumes:
    - {name: scripts, configMap: {name: scripts, defaultMode: 0755}}
    - {name: password, secret: {secretName: password}}
{{- end }}
