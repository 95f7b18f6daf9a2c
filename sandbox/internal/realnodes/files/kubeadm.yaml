apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "{{.Address}}"}
nodeRegistration:
  # kubeadm would pull the images that the patches replace. The kubelet pulls what it needs.
  imagePullPolicy: Never
  taints: []
  ignorePreflightErrors: [{{.Ignored}}]
patches: {directory: "{{.Patches}}"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "{{.Version}}"
networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/16}
apiServer: {certSANs: [127.0.0.1]}
etcd:
  local:
    extraArgs: [{name: unsafe-no-fsync, value: "true"}]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: {{.MaxOpenFiles}}
resolvConf: /etc/resolv.conf
# The disk is the machine's, however full it is.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
oomScoreAdj: 0
# Some of these settings are the whole machine's.
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
