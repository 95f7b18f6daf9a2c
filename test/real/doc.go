// Package real tests flyball on kubeadm clusters with real kubelets and containers. `make test-real` runs it, as root.
package real
