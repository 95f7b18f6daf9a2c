# Apply app.yaml first. Three members each run four of the completions, one at a time.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: shop
  labels: {flyball.io/federate: "true"}
spec:
  parallelism: 3
  completions: 12
  template:
    metadata:
      # Only the sandbox reads this: its pods run nothing.
      annotations: {sandbox.flyball.io/state: succeeded}
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: busybox:1.37
          command: ["true"]
