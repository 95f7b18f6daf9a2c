apiVersion: kubecontrolplane.config.openshift.io/v1
kind: KubeControllerManagerConfig
extendedArguments: {cluster-name: [example-x7k2p]}
projectConfig: {defaultNodeSelector: role=worker}
serviceServingCert: {certFile: service-ca.crt}
