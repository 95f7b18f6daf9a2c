spec:
  securityContext:
    runAsUser: 0 # Only root may read kubeadm's keys.
  containers:
    - name: kube-controller-manager
      image: registry.example/flyball:v1
