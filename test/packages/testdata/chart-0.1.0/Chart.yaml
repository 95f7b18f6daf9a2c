apiVersion: v2
name: flyball
description: One Kubernetes controller manager, deployed as slices, each under its own least-privilege role
version: 0.1.0
kubeVersion: ">=1.34.0-0"
