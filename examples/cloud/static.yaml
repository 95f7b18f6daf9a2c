# The machines and address pools of a cluster on bare metal. See docs/cloud.md.
apiVersion: flyball.io/v1alpha1
kind: StaticCloud
zones:
  - {name: rack-1, region: lab}
nodes:
  - name: metal-1
    zone: rack-1
    instanceType: large
    internalIPs: [192.0.2.11]
pools:
  - name: private
    addresses: [192.0.2.240-192.0.2.249]
  - name: public
    addresses: [203.0.113.8/30, "2001:db8::/120"]
