apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
  annotations: {helm.sh/hook: "post-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: {{ .Values.image }}
          command: [sh, -c, exit 0]
          env:
            - {name: EDITION, value: {{ quote .Values.edition }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
spec:
  schedule: "* * * * *"
  jobTemplate:
    metadata:
      labels: {job: report}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: {{ .Values.image }}
              command: [sh, -c, exit 0]
