image: docker.io/library/busybox:1.37
# The front end's answer begins with the edition. Changing it rolls every tier.
edition: first
replicas: 2
storageClass: sandbox
# How long a pod goes on serving once it is deleted.
stopSeconds: 10
