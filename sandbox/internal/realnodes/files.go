package realnodes

import _ "embed" // The files below.

var (
	//go:embed files/containerd.toml
	containerdConfig string
	// cniTemplate is filled in by containerd, with the range that the controller manager gave the Node.
	//go:embed files/cni.json
	cniTemplate string
	//go:embed files/kubeadm.yaml
	kubeadmTemplate string
	//go:embed files/hello.yaml
	helloManifest string
)
